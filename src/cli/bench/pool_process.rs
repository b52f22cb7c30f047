//! The built-in pool, in a process of its own so that its memory and CPU do not count as ours.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::cli::{Exit, Failure};
use crate::pow::Algorithm;
use crate::stratum::{Dialect, Pool};

/// A pool on loopback that gives a block a second. It ends after the last, or when it is dropped.
pub(super) struct PoolProcess(Child);

impl PoolProcess {
    /// Returns the process, and the settings with which to mine for it.
    pub fn start(
        algorithm: Algorithm,
        heights: &[u64],
        difficulty: &str,
    ) -> Result<(PoolProcess, Pool), Failure> {
        let list: Vec<_> = heights.iter().map(u64::to_string).collect();
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["pool", "-a", algorithm.name(), "--difficulty", difficulty])
            .args(["--heights", &list.join(",")])
            .args(["--listen=0", "--job-interval=1", "--jobs-per-block=1"])
            .arg(format!("--time={}", heights.len()));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let child = command.spawn().map_err(|error| {
            // Each second is a height on its command line, which the system limits.
            let message = format!("cannot start the built-in pool: {error}; try a shorter --time");
            Failure::new(Exit::Other, message)
        })?;
        let mut process = PoolProcess(child);

        let mut address = String::new();
        if let Some(output) = &mut process.0.stdout {
            BufReader::new(output).read_line(&mut address)?;
        }
        let pool = Pool::new(&address, algorithm)
            .map_err(|_| Failure::new(Exit::Other, "the built-in pool did not start"))?;
        let mut pool = pool.login("bench", "x");
        // This dialect gives heights for every algorithm.
        pool.dialect = Some(Dialect::KawPow);
        Ok((process, pool))
    }
}

impl Drop for PoolProcess {
    fn drop(&mut self) {
        let killed = self.0.kill();
        if killed.is_ok() {
            let _ = self.0.wait();
        }
    }
}
