//! The duty of a container's first process: to collect the programs that have lost their parent.
//!
//! A hook may leave one in the background. When it ends it becomes our zombie, and in time those use
//! up the container's process numbers. Our own children are left to whoever has started them, who
//! needs their exit status. So every child is started through [`spawn`].

#[cfg(target_os = "linux")]
pub(crate) use linux::{reap_if_first_process, spawn};

#[cfg(not(target_os = "linux"))]
pub(crate) fn reap_if_first_process() -> std::io::Result<()> {
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn spawn(command: &mut std::process::Command) -> std::io::Result<std::process::Child> {
    command.spawn()
}

#[cfg(target_os = "linux")]
mod linux {
    use std::process::{Child, Command};
    use std::time::Duration;
    use std::{io, thread};

    use nix::errno::Errno;
    use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
    use nix::unistd::Pid;
    use parking_lot::Mutex;

    const INTERVAL: Duration = Duration::from_secs(1);
    /// Asks whether a child has ended, and leaves it as it is.
    const PEEK: WaitPidFlag =
        WaitPidFlag::WEXITED.union(WaitPidFlag::WNOHANG).union(WaitPidFlag::WNOWAIT);

    /// Empty unless we are the first process.
    static OWN_CHILDREN: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

    fn is_first_process() -> bool {
        std::process::id() == 1
    }

    pub fn spawn(command: &mut Command) -> io::Result<Child> {
        if !is_first_process() {
            return command.spawn();
        }
        // Held meanwhile, or a child that ends at once could be taken for an orphan.
        let mut own_children = OWN_CHILDREN.lock();
        let child = command.spawn()?;
        own_children.push(Pid::from_raw(child.id() as i32));
        Ok(child)
    }

    pub fn reap_if_first_process() -> io::Result<()> {
        if !is_first_process() {
            return Ok(());
        }
        let reap_for_ever = || {
            loop {
                thread::sleep(INTERVAL);
                reap();
            }
        };
        thread::Builder::new().name("orphans".into()).spawn(reap_for_ever).map(drop)
    }

    fn reap() {
        let mut own_children = OWN_CHILDREN.lock();
        own_children.retain(|child| waitid(Id::Pid(*child), PEEK) != Err(Errno::ECHILD));
        // One of our own hides those behind it, but only until its starter has waited for it.
        while let Some(ended) = waitid(Id::All, PEEK).ok().and_then(|status| status.pid())
            && !own_children.contains(&ended)
        {
            let _ = waitpid(ended, None);
        }
    }
}
