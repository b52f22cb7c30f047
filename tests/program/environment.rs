//! A pool, a wallet and an algorithm from the environment. `tests/fleet` runs the image itself.

use crate::harness::*;

fn dry_run(arguments: &str, variables: &[(&str, &str)], status: i32) -> String {
    let mut command = warpick(&format!("mine --dry-run {arguments}"));
    let process = finished(command.envs(variables.iter().copied()), status);
    process.output() + &process.log()
}

const ALL: [(&str, &str); 3] = [
    ("WARPICK_URL", "stratum+tcp://a.example:1, stratum+tcp://b.example:2\r"),
    ("WARPICK_USER", "\"WALLET.rig1\""),
    ("WARPICK_ALGO", "RVN"),
];

#[test]
fn the_environment_can_give_all_three_and_none_has_a_default() {
    let settings: toml::Table = dry_run("", &ALL, 0).parse().unwrap();
    let pools = settings["pools"].as_array().unwrap();
    assert_eq!(pools[1]["url"].as_str(), Some("stratum+tcp://b.example:2"));
    for pool in pools {
        assert_eq!(pool["user"].as_str(), Some("WALLET.rig1"));
        assert_eq!(pool["algo"].as_str(), Some("kawpow"));
    }

    for place in 0..ALL.len() {
        let mut variables = ALL;
        variables[place].1 = " ";
        assert!(dry_run("", &variables, 2).contains(&format!("set {}", ALL[place].0)));
    }
    let mistyped = dry_run("", &[ALL[0], ALL[1], ("WARPICK_ALGO", "kapow")], 2);
    assert!(mistyped.contains("WARPICK_ALGO: "), "{mistyped}");
    let bad_port = dry_run("", &[("WARPICK_URL", "tcp://W:s3cret@a.example:x"), ALL[2]], 2);
    assert!(bad_port.contains("WARPICK_URL: ") && !bad_port.contains("s3cret"), "{bad_port}");
}

#[test]
fn those_variables_override_neither_a_flag_nor_a_file() {
    for arguments in
        ["-a etchash -o c.example:3 -u OWN", "-c config/rig.toml", "-c config/groups.toml"]
    {
        assert_eq!(dry_run(arguments, &ALL, 0), dry_run(arguments, &[], 0), "{arguments}");
    }
    assert!(dry_run("-o c.example:3", &ALL, 0).contains("WALLET.rig1"));
}
