//! The program against foundation-stratum, a real pool with hashing code of its own.

use std::process::Command;

use crate::harness::*;

#[test]
#[ignore = "needs foundation-stratum; .ci/run installs it"]
fn foundation_stratum_accepts_every_share() {
    for (algorithm, height) in [("kawpow", "15002"), ("firopow", "2605")] {
        let [node_port, pool_port] = [free_port(), free_port()].map(|port| port.to_string());
        let _node = Process::start(Command::new("python3").args([
            "tests/interop/node.py",
            &node_port,
            height,
        ]));
        wait_for_port(node_port.parse().unwrap());
        let pool = Process::start(Command::new("node").args([
            "tests/interop/pool.js",
            algorithm,
            &pool_port,
            &node_port,
            "1e-8",
        ]));
        wait_for_port(pool_port.parse().unwrap());

        let login = "RAqS1bAuWqW2f6ufsU5H4XpKfy5Pqj2oHz -w rig1";
        let mut miner = cpu_miner(&format!(
            "-a {algorithm} -o stratum+tcp://127.0.0.1:{pool_port} -u {login} --api-bind 0 --reply-timeout 60"
        ));
        miner.says("share accepted", 5);
        // The next block has another program.
        http(&format!("127.0.0.1:{node_port}"), "POST /", r#"{"method": "bump"}"#).unwrap();
        let status =
            miner.status_when(|status| status["job"]["height"].as_u64() > height.parse().ok());
        miner.says("share accepted", status["shares"]["found"].as_u64().unwrap() as usize + 5);
        miner.stop_with("TERM");

        assert!(miner.says("stopped after", 1).contains(" 0 rejected"), "{}", miner.log());
        // A share may cross the new block on the wire, and no miner can help that.
        let verdicts = pool.output();
        let refused: Vec<_> = verdicts
            .lines()
            .filter(|line| line.starts_with("share ") && !line.starts_with("share valid"))
            .collect();
        assert!(verdicts.matches("share valid").count() >= 10, "{verdicts}");
        assert!(refused.iter().all(|line| line.ends_with("job not found")), "{refused:?}");
    }
}
