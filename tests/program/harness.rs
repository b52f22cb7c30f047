//! Starts processes and reads what they say.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::Value;
use tokio::net::TcpSocket;

/// Generous, since these tests share the cores. None of them measures speed.
pub const TIME_LIMIT: Duration = Duration::from_secs(120);

/// What `post` shows, for a miner that was given it with `--api-token`.
pub const TOKEN: &str = "sesame";

const WORKING_ROLES: [&str; 2] = ["mine", "tune"];

/// `WARPICK_BIN` names another build of the program, or this one on another machine.
pub fn program() -> PathBuf {
    env::var_os("WARPICK_BIN").map_or(env!("CARGO_BIN_EXE_warpick").into(), PathBuf::from)
}

/// The program, with arguments separated by spaces.
pub fn warpick(arguments: &str) -> Command {
    let mut command = Command::new(program());
    command
        .args(arguments.split_whitespace())
        .env("WARPICK_CACHE_DIR", program().with_file_name("test-cache"))
        .env("WARPICK_STATE_DIR", STATE_FOLDER.with(PathBuf::clone))
        .env("WARPICK_LOCK_SETTINGS", "1");
    command
}

thread_local! {
    /// Each test has its own, since a miner goes on with the history that it finds there.
    static STATE_FOLDER: PathBuf = {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test-state/{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
        let folder = program().with_file_name(name);
        let _ = fs::remove_dir_all(&folder);
        folder
    };
}

pub fn until<T>(what: impl Fn() -> String, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(began.elapsed() < TIME_LIMIT, "gave up waiting for {}", what());
        sleep(Duration::from_millis(20));
    }
}

/// A port that refuses connections until a server is told to listen on it.
///
/// It stays bound until the tests end, so Linux gives it to no other test that asks for any port.
/// A server that names it can still have it, since both sockets have `SO_REUSEADDR`.
pub fn free_port() -> u16 {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    std::mem::forget(socket);
    port
}

pub fn wait_for_port(port: u16) {
    until(|| format!("port {port}"), || TcpStream::connect(("127.0.0.1", port)).ok());
}

/// The body of the answer to an HTTP request.
pub fn http(address: &str, target: &str, body: &str) -> Option<String> {
    let mut stream = TcpStream::connect(address).ok()?;
    let headers = format!("Authorization: Bearer {TOKEN}\r\nContent-Length: {}", body.len());
    write!(stream, "{target} HTTP/1.0\r\n{headers}\r\n\r\n{body}").ok()?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).ok()?;
    Some(answer.split_once("\r\n\r\n")?.1.into())
}

pub fn send_signal(signal: &str, pid: u32) {
    let kill = Command::new("sh").args(["-c", &format!("kill -{signal} {pid}")]).status();
    assert!(kill.unwrap().success());
}

/// A process's state letter and its parent. `None` if there is no such process.
fn state_and_parent(pid: u32) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (_name, rest) = stat.rsplit_once(") ")?;
    let mut fields = rest.split(' ');
    let state = fields.next()?.into();
    let parent = fields.next()?.parse().ok()?;
    Some((state, parent))
}

/// A zombie counts as gone: in a container, nothing may ever collect an orphan.
pub fn wait_until_gone(pid: u32) {
    let is_gone = || state_and_parent(pid).is_none_or(|(state, _)| state == "Z");
    until(|| format!("the end of process {pid}"), || is_gone().then_some(()));
}

pub fn wait_until_suspended(pid: u32) {
    let is_suspended = || state_and_parent(pid).is_some_and(|(state, _)| state == "T");
    until(|| format!("process {pid} to be suspended"), || is_suspended().then_some(()));
}

/// All that a process has written to one of its outputs so far.
type Transcript = Arc<Mutex<String>>;

/// Adds the pipe's lines to `transcript`, whole, until it is closed.
fn record(pipe: impl Read + Send + 'static, transcript: &Transcript) -> JoinHandle<()> {
    let transcript = transcript.clone();
    thread::spawn(move || {
        for line in BufReader::new(pipe).lines().map_while(Result::ok) {
            *transcript.lock().unwrap() += &(line + "\n");
        }
    })
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    output: Transcript,
    /// Standard error.
    log: Transcript,
    readers: Vec<JoinHandle<()>>,
}

impl Process {
    pub fn start(command: &mut Command) -> Process {
        Process::watch(command.stdout(Stdio::piped()).stderr(Stdio::piped()))
    }

    /// Reads whichever of its outputs are piped.
    pub fn watch(command: &mut Command) -> Process {
        let mut child = command
            .stdin(Stdio::null())
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let output = Transcript::default();
        let log = Transcript::default();
        let mut readers = Vec::new();
        readers.extend(child.stdout.take().map(|pipe| record(pipe, &output)));
        readers.extend(child.stderr.take().map(|pipe| record(pipe, &log)));
        Process { child, output, log, readers }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits for it to have a child that mines or tunes.
    pub fn child_pid(&self) -> u32 {
        until(|| format!("its child:\n{}", self.log()), || self.find_child(&WORKING_ROLES))
    }

    /// Waits for it to have the child that sets the cards.
    pub fn owner_pid(&self) -> u32 {
        until(|| format!("its owner:\n{}", self.log()), || self.find_child(&["settings"]))
    }

    /// The process that mines: the watchdog's child if there is one.
    pub fn farm_pid(&self) -> u32 {
        self.find_child(&WORKING_ROLES).unwrap_or(self.pid())
    }

    /// The oldest, since a miner that only looks for missing cards comes after the one that mines.
    fn find_child(&self, roles: &[&str]) -> Option<u32> {
        let is_our_child =
            |pid: &u32| state_and_parent(*pid).is_some_and(|(_, parent)| parent == self.pid());
        let has_role = |pid: &u32| {
            let words = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            roles.iter().any(|role| words.ends_with(&format!("\0--child={role}\0")))
        };
        let entries = fs::read_dir("/proc").unwrap().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(is_our_child).find(has_role)
    }

    pub fn output(&self) -> String {
        self.output.lock().unwrap().clone()
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// The last line of its output.
    pub fn json(&self) -> Value {
        serde_json::from_str(self.output().lines().last().unwrap_or_default())
            .unwrap_or_else(|_| panic!("{}", self.log()))
    }

    /// Waits for `text` to have been said so many times. Returns the rest of that line.
    pub fn says(&self, text: &str, times: usize) -> String {
        let find = || {
            let said = self.output() + &self.log();
            let after = said.split(text).nth(times)?;
            Some(after.lines().next().unwrap_or_default().into())
        };
        until(|| format!("{text:?} in:\n{}{}", self.output(), self.log()), find)
    }

    /// Needs `--api-bind`.
    pub fn api_address(&self) -> String {
        self.says("API at http://", 1)
    }

    pub fn get(&self, path: &str) -> String {
        http(&self.api_address(), &format!("GET {path}"), "").unwrap()
    }

    /// Needs `--api-bind`, and `--api-token` with `TOKEN`.
    pub fn post(&self, path: &str) {
        let answer = http(&self.api_address(), &format!("POST {path}"), "").unwrap();
        assert_eq!(answer, r#"{"ok":true}"#);
    }

    /// The texts of all that is wrong, by the status.
    pub fn problems(&self) -> String {
        self.status()["health"]["problems"].to_string()
    }

    /// Waits until the health has a problem with this in its text.
    pub fn reports(&self, text: &str) -> Value {
        self.status_when(|status| status["health"]["problems"].to_string().contains(text))
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/api/status")).unwrap()
    }

    pub fn status_when(&self, condition: impl Fn(&Value) -> bool) -> Value {
        until(
            || format!("a change in {}\n{}", self.status(), self.log()),
            || Some(self.status()).filter(&condition),
        )
    }

    pub fn exit_status(&mut self) -> Option<i32> {
        let log = self.log.clone();
        let status = until(
            || format!("its end:\n{}", log.lock().unwrap()),
            || self.child.try_wait().unwrap(),
        );
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        assert!(!self.log().contains("panicked"), "{}", self.log());
        status.code()
    }

    pub fn stop_with(&mut self, signal: &str) {
        send_signal(signal, self.pid());
        assert_eq!(self.exit_status(), Some(0), "{}", self.log());
    }

    /// A number from a file in `/proc/PID` of the process that mines.
    pub fn kernel_count(&self, file: &str, key: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/{file}", self.farm_pid())).unwrap();
        status.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Runs a command to its end, which must have this status.
pub fn finished(command: &mut Command, status: i32) -> Process {
    let mut process = Process::start(command);
    assert_eq!(
        process.exit_status(),
        Some(status),
        "{command:?}\n{}{}",
        process.output(),
        process.log()
    );
    process
}

/// The built-in pool, and its address.
pub fn pool(arguments: &str) -> (Process, String) {
    let process = Process::start(&mut warpick(&format!("pool --listen 0 {arguments}")));
    let address = format!("127.0.0.1:{}", process.says("127.0.0.1:", 1));
    (process, address)
}

/// A pool whose shares a CPU finds quickly, and whose jobs do not go stale.
pub fn easy_pool(arguments: &str) -> (Process, String) {
    pool(&format!(
        "--height 1 --difficulty 10 --job-interval 0.5 --jobs-per-block 100000 {arguments}"
    ))
}

pub fn cpu_miner(arguments: &str) -> Process {
    Process::start(&mut warpick(&format!("-d cpu {arguments}")))
}
