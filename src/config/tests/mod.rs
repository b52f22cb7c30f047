//! Command lines and files, through to the settings that they come to.

mod card_choice;
mod gpus;
mod groups;
mod reload;

use std::io::Write;

use super::*;
use crate::device::PciAddress;

fn flags(line: &str) -> Result<Config, String> {
    Config::from_arguments(&line.split(' ').collect::<Vec<_>>()).map_err(|error| error.0)
}

fn with_file(bytes: impl AsRef<[u8]>, more: &[&str]) -> Result<Config, String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    let path = file.path().to_str().unwrap();
    Config::from_arguments(&[&["-c", path], more].concat())
        .map_err(|error| error.0.replace(path, "FILE"))
}

/// Each pool as "algorithm host login password".
fn pools(config: Result<Config, String>) -> Vec<String> {
    let show = |pool: &Pool| {
        format!(
            "{} {} {} {}",
            pool.algorithm,
            pool.url.address.host,
            pool.login_name(),
            pool.password_to_send()
        )
    };
    config.unwrap().pools.iter().map(show).collect()
}

const CLEAN: &str = "algo = \"kawpow\"\nreply_timeout = 20\nintensity = [50, 100]\non_gpu_error = \"exit\"\ntui = true\n\n\
                     [[pools]]\nurl = \"stratum+tcp://a:1\"\nuser = \"W\"\npass = \"secret\"\nworker = \"r\"\n";

#[test]
fn a_conflux_wallet_survives_flags_the_file_and_urls() {
    let wallet = "cfx:aak2rra2njvd77ezwjvx04kkds9fzagfe6ku8scz91";
    let cases = [
        ("--coin CFX -o a:1 -u WALLET -w r", vec!["octopus a WALLET.r x"]),
        ("-a octopus -o tcp://WALLET@a:1", vec!["octopus a WALLET x"]),
        ("-a octopus -o tcp://WALLET.r:s@a:1", vec!["octopus a WALLET.r s"]),
        ("-o tcp://WALLET.r@a:1 -p s -a octopus", vec!["octopus a WALLET.r s"]),
        ("-p s -a octopus -o tcp://WALLET@a:1", vec!["octopus a WALLET s"]),
        ("-a octopus -o tcp://cfxtest:aa.r@a:1", vec!["octopus a cfxtest:aa.r x"]),
        ("-P stratum://WALLET.r@a:1", vec!["octopus a WALLET.r x"]),
        (
            "-a octopus -o tcp://WALLET.r@a:1 -o b:1",
            vec!["octopus a WALLET.r x", "octopus b WALLET.r x"],
        ),
        // For any other coin, that is still a user and a password.
        ("-a ethash -o tcp://cfx:s.t@a:1", vec!["ethash a cfx s.t"]),
        ("-P stratum://cfx:s@a:1", vec!["ethash a cfx s"]),
    ];
    for (line, expected) in cases {
        let expected = Vec::from_iter(expected.iter().map(|pool| pool.replace("WALLET", wallet)));
        assert_eq!(pools(flags(&line.replace("WALLET", wallet))), expected, "{line}");
    }

    let file = "coin = \"CFX\"\n[[pools]]\nurl = \"tcp://cfx:aa.r@a:1\"\n\
                [[pools]]\nurl = \"b:1\"\nuser = \"cfx:bb\"\n";
    assert_eq!(pools(with_file(file, &[])), ["octopus a cfx:aa.r x", "octopus b cfx:bb x"]);
    assert_eq!(pools(with_file(file, &["-o", "c:1"])), ["octopus c cfx:aa.r x"]);
    let over_http = flags("-a octopus -o http://a:1").err().unwrap();
    assert!(over_http.contains("use stratum+tcp://"), "{over_http}");
}

#[test]
fn a_conflux_wallet_may_be_verbose_in_any_case_and_have_a_rig_after_it() {
    let address = "aak2rra2njvd77ezwjvx04kkds9fzagfe6ku8scz91";
    let wallets = [
        format!("CFX:TYPE.USER:{}", address.to_uppercase()),
        format!("cfxtest:type.user:{address}"),
        format!("Cfx:{address}"),
    ];
    let cases = [
        ("-a octopus -o tcp://WALLET@a:1", "WALLET x"),
        ("-a octopus -o tcp://WALLET.r@a:1", "WALLET.r x"),
        ("-a octopus -o tcp://WALLET:s@a:1 -w r", "WALLET.r s"),
        ("-P stratum://WALLET.r:s@a:1", "WALLET.r s"),
        ("-P stratum://WALLET/r@a:1", "WALLET/r x"),
        ("-a auto -o a:1 -u WALLET/r", "WALLET/r x"),
        ("-a auto -o a:1 -O WALLET.r:s", "WALLET.r s"),
    ];
    for wallet in wallets {
        for (line, login) in cases {
            let line = line.replace("WALLET", &wallet);
            let expected = format!("octopus a {}", login.replace("WALLET", &wallet));
            assert_eq!(pools(flags(&line)), [expected], "{line}");
        }
    }
}

#[test]
fn the_password_of_a_user_named_cfx_reaches_no_other_pool() {
    for algorithm in ["algo = 'ethash'", "algo = 'auto'", ""] {
        let file = format!("{algorithm}\n[[pools]]\nurl = 'tcp://cfx:secret.too@a:1'");
        let other_pool = with_file(file, &["-a", "octopus", "-o", "b:1"]);
        assert_eq!(pools(other_pool), ["octopus b cfx x"], "{algorithm}");
    }
}

#[test]
fn logins_may_follow_their_pools_on_a_line_that_starts_with_an_algorithm() {
    let cases = [
        ("-a rvn -o a:1 -u U -o b:1 -a etc -u V -o c:1", "etchash b V x"),
        ("-a rvn -o a:1 -u U -a etc -o b:1 -u V -o c:1", "etchash b V x"),
        ("-a rvn -o a:1 -u U -o b:1 -a etc -o c:1 -u V", "kawpow b U x"),
    ];
    for (line, second) in cases {
        assert_eq!(pools(flags(line)), ["kawpow a U x", second, "etchash c V x"], "{line}");
    }
    let with_passwords = flags("-a rvn -o a:1 -u U -p s -o b:1 -a etc -u V -p t -o c:1");
    assert_eq!(pools(with_passwords), ["kawpow a U s", "etchash b V t", "etchash c V t"]);
}

#[test]
fn a_worker_that_the_login_has_already_is_not_added_again() {
    for login in ["W.rig", "W/rig", "W.rig/me@mail.example", "W.rig#code"] {
        let config = flags(&format!("-a kawpow -o a:1 -u {login} -w rig"));
        assert_eq!(pools(config), [format!("kawpow a {login} x")]);
    }
    assert_eq!(pools(flags("-a kawpow -o a:1 -u W/rig2 -w rig")), ["kawpow a W/rig2.rig x"]);
}

#[test]
fn gpus_is_a_list_of_cards_as_well_as_the_name_of_their_tables() {
    for list in ["'0,1'", "[0, 1]"] {
        let config = with_file(format!("gpus = {list}\n{CLEAN}"), &[]).unwrap();
        assert_eq!(config.rig.devices.devices.unwrap().0, [0, 1].map(DeviceName::Index));
    }
    let both = with_file(format!("gpus = '0,1'\n{CLEAN}[[gpus]]\ndevice = 0"), &[]).unwrap_err();
    assert!(both.starts_with("FILE:13:") && both.contains("as devices = "), "{both}");
}

#[test]
fn each_flag_goes_to_the_pool_that_it_is_meant_for() {
    let cases = [
        ("-a kawpow -o a:1 -o b:1 -u W -p s", ["kawpow a W s", "kawpow b W s"]),
        ("-a kawpow -o a:1 -u W -p s -o b:1", ["kawpow a W s", "kawpow b W s"]),
        ("-o a:1 -u W -p s -o b:1 -u V --coin rvn -w r", ["kawpow a W.r s", "kawpow b V.r x"]),
        ("-o a:1 -u W -o b:1 -u V -p s -a kawpow", ["kawpow a W x", "kawpow b V s"]),
        ("-a etchash -u W -o a:1 -a kawpow -u V -o b:1", ["etchash a W x", "kawpow b V x"]),
        (
            "-a etchash --testnet -o tcp://W.r:s@a:1 -o tcp://V@b:1",
            ["etchash-mordor a W.r s", "etchash-mordor b V x"],
        ),
        ("-a kawpow -o http://rpc:s@a:1 -o b:1 -u W", ["kawpow a rpc s", "kawpow b W x"]),
        ("-a kawpow -o tcp://W:s@a:1 -o tcp://W@b:1", ["kawpow a W s", "kawpow b W x"]),
        ("-a kawpow -u W -p s -o a:1 -u V -o b:1", ["kawpow a W s", "kawpow b V x"]),
        ("-a kawpow -u W -p s -o a:1 -o b:1", ["kawpow a W s", "kawpow b W s"]),
    ];
    for (line, expected) in cases {
        assert_eq!(pools(flags(line)), expected, "{line}");
    }
    let three = pools(flags("-a kawpow -o a:1 -u W -o b:1 -o c:1 -u V"));
    assert_eq!(three, ["kawpow a W x", "kawpow b V x", "kawpow c V x"]);
    assert_eq!(pools(flags("-a kawpow -u W -o a:1 -u V -o b:1 -o c:1")), three);
    let mixed = flags("-a kawpow -u W -s a -n 1 --ssl 1 -s b -n 2 --ssl 0").unwrap();
    assert_eq!([mixed.pools[0].url.tls, mixed.pools[1].url.tls], [true, false]);
    for second in ["--url=b:1", "-ob:1", "-o=b:1", "--server=b --port 1"] {
        let pools = flags(&format!("-a kawpow -u W -o a:1 {second} --tls")).unwrap().pools;
        assert_eq!([pools[0].url.tls, pools[1].url.tls], [false, true], "{second}");
    }
    let proxied = flags("-a kawpow -o a:1 -u W -o b:1 -u V --proxy socks5://p:1").unwrap();
    assert!(proxied.pools.iter().all(|pool| pool.proxy.is_some()));
}

#[test]
fn other_miners_command_lines_work() {
    const RAVEN: &str = "RAqS1bAuWqW2f6ufsU5H4XpKfy5Pqj2oHz";
    let ether = format!("0x{}", "1".repeat(40));
    let cases = [
        (
            format!("-U -P stratum+tcp://{RAVEN}.r@a:1 --cu-grid-size 256 --noeval -R -v 2"),
            format!("kawpow a {RAVEN}.r x"),
        ),
        (
            format!("--farm-recheck 200 --cuda-devices 0 2 -P stratum1+tcp://{ether}@etc.a:1/r"),
            format!("etchash etc.a {ether}/r x"),
        ),
        (
            format!("-P stratums://{ether}.r:s@a:1 -P exit --HWMON 2 --api-port -3333"),
            format!("ethash a {ether}.r s"),
        ),
        ("--algo KAWPOW --pool a:1 --user W.r --pass=-P".into(), "kawpow a W.r -P".into()),
        ("--algo kawpow --server a --port 1 --ssl 1 --user W".into(), "kawpow a W x".into()),
    ];
    for (line, expected) in &cases {
        assert_eq!(pools(flags(line)), [expected.as_str()], "{line}");
    }
    let config = flags(&cases[1].0).unwrap();
    assert_eq!(config.rig.devices.devices.unwrap().0, [DeviceName::Index(0), DeviceName::Index(2)]);
    assert_eq!(config.pools[0].timeouts.poll.as_millis(), 200);
    let config = flags(&cases[2].0).unwrap();
    assert_eq!(
        config.rig.api.api_bind,
        Some(ApiBind { address: ([127, 0, 0, 1], 3333).into(), read_only: true })
    );
    assert_eq!(config.client_options().give_up, GiveUp::AfterLastPool);
    assert!(flags(&cases[4].0).unwrap().pools[0].url.tls);
    assert!(flags("-P stratum://account.r@a:1").unwrap().pools[0].algorithm_is_open);
    for (more, devices) in [
        ("-U", "nvidia"),
        ("-G", "all"),
        ("--cuda 0", "amd"),
        ("--devices AMD", "amd"),
        ("-U -d 1", "1"),
        ("-G --cl-devices 0 2 --cl-local-work 64", "opencl:0,opencl:2"),
        ("-G --cl-devices 0 --cl-devices 2", "opencl:0,opencl:2"),
        ("--cl-devices 1", "opencl:1,nvidia"),
        ("--cu-devices 0 --cl-devices 1", "opencl:1,0"),
    ] {
        let config = flags(&format!("-P stratum://W@a:1 {more}")).unwrap();
        assert_eq!(config.rig.devices.devices, devices.parse().ok(), "{more}");
    }
}

#[test]
fn flags_override_the_file_and_another_pool_gets_no_secret() {
    assert_eq!(pools(with_file(CLEAN, &["-w", "s", "--coin", "ETC"])), ["etchash a W.s secret"]);
    assert_eq!(pools(with_file(CLEAN, &["-o", "b:1"])), ["kawpow b W.r x"]);
    let flat = CLEAN.replace("[[pools]]", "") + "[[pools]]\nurl = 'b:1'";
    assert_eq!(pools(with_file(flat, &[])), ["kawpow a W.r secret", "kawpow b W.r x"]);

    let file = format!("{CLEAN}[[gpus]]\ndevice = \"01:00.0\"\nintensity = 10\ntemp_stop = 70\n");
    let named = DeviceName::Pci(PciAddress { domain: 0, bus: 1, device: 0 });
    let gpus = with_file(&file, &[]).unwrap().gpus;
    for (position, intensity) in [(0, 50), (5, 100)] {
        let other_card = gpus.settings(position, |_| false).unwrap();
        assert_eq!(other_card.intensity, intensity);
        assert!(other_card.heat.core.is_none());
    }
    for (more, intensity) in [(&[][..], 10), (&["--intensity", "30"], 30)] {
        let gpus = with_file(&file, more).unwrap().gpus;
        let named_card = gpus.settings(0, |cards| cards.names == [named]).unwrap();
        assert_eq!(named_card.intensity, intensity);
        let limit = named_card.heat.core.unwrap();
        assert_eq!(limit.pause_at, 70);
        assert_eq!(limit.resume_at, 60);
    }
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(to_bytes).collect()
    };
    let loosely = CLEAN
        .replace("kawpow", " KawPoW ")
        .replace("20", "\" 20\"")
        .replace("exit", "EXIT")
        .replace("true", "'Yes'")
        .replace("\"W\"", "\"W \"");
    let forms: [Vec<u8>; 6] = [
        CLEAN.replace("algo", "ALGO").replace("pools", "Pools").replace("url", "Url").into(),
        format!("\u{feff}{CLEAN}").into(),
        CLEAN.replace('\n', " \r\n").replace(" =", "\u{a0}=").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        loosely.into(),
    ];
    let clean = with_file(CLEAN, &[]).unwrap().shown;
    for form in forms {
        assert_eq!(with_file(form, &[]).unwrap().shown, clean);
    }
    assert!(!clean.contains("secret"));
    let saved = with_file(clean.replace("***", "secret"), &[]).unwrap();
    assert_eq!(saved.shown, clean, "what --dry-run prints is a file too");
}

#[test]
fn a_key_may_have_any_name_that_a_released_file_could_give_it() {
    let cases = [
        ("algo = 'kawpow'", "algorithm"),
        ("url = 'a:1'", "pool server"),
        ("user = 'W'", "wallet wal username"),
        ("pass = 's'", "password"),
        ("worker = 'r'", "worker_name rig_id rig-name"),
        ("report_hashrate = true", "report_hr"),
        ("devices = '1'", "gpus device"),
        ("temp_stop = 80", "tstop"),
        ("temp_start = 70", "tstart"),
        ("lock_cclock = 1200", "cclk"),
        ("lock_mclock = 810", "mclk"),
        ("cclock = 100", "coff"),
        ("mclock = 900", "moff"),
        ("fan = 70", "fan_control"),
        ("reply_timeout = 11", "response_timeout"),
        ("job_timeout = 12", "work_timeout"),
        ("api_bind = 4067", "api_port api_bind_http"),
        ("api_token = 't'", "api_password"),
        ("report_interval = 13", "display_interval"),
        ("no_color = true", "nocolor"),
        ("no_timestamps = true", "syslog"),
    ];
    let file = cases.map(|(line, _)| line).join("\n");
    let expected = with_file(&file, &[]).unwrap().shown;
    for (line, names) in cases {
        let (_key, value) = line.split_once(' ').unwrap();
        for name in names.split(' ') {
            let renamed = file.replace(line, &format!("{name} {value}"));
            assert_eq!(with_file(renamed, &[]).unwrap().shown, expected, "{name}");
        }
    }
}

#[test]
fn tables_keep_their_order_whatever_their_case() {
    let file = format!("{CLEAN}[[POOLS]]\nurl = 'b:1'\nUSER = 'V'\n[[pools]]\nurl = 'tcp://U@c:1'");
    assert_eq!(
        pools(with_file(file, &[])),
        ["kawpow a W.r secret", "kawpow b V x", "kawpow c U x"]
    );
}

#[test]
fn a_file_that_is_not_toml_may_be_another_miners() {
    let json = "/* rig */\n{\n \"pools\": [{\"pass\": \"secret\"}]\n}";
    for file in [json, "algo=ETCHASH\npass=secret", "-pool a:1 -pass secret"] {
        let error = with_file(file, &[]).unwrap_err();
        assert!(error.contains("another miner's file, give its settings as flags"), "{error}");
        assert!(!error.contains("secret"), "{error}");
    }
}

#[test]
fn a_coin_is_known_by_its_ticker_and_by_its_name() {
    let cases = [
        ("ethash", "eth ETHW octa"),
        ("etchash", "etc Ethereum-Classic"),
        ("kawpow", "rvn Ravencoin XNA neurai NEOX neoxa SATOX AIPG clore quai"),
        ("meowpow", "meowcoin"),
        ("octopus", "cfx conflux"),
    ];
    for (algorithm, names) in cases {
        for name in names.split(' ') {
            for flag in ["-a", "--coin"] {
                let config = flags(&format!("{flag} {name} -o a:1 -u W"));
                assert_eq!(pools(config), [format!("{algorithm} a W x")], "{flag} {name}");
            }
        }
    }
}

#[test]
fn an_error_gives_its_place_and_its_fix_but_no_password() {
    let cases = [
        ("worker", "wroker", "FILE:11:1: unknown key \"wroker\"; did you mean \"worker\"?"),
        (
            "worker = \"r\"",
            "tui = false",
            "FILE:11:1: unknown key \"tui\"; move it above the first [[table]]",
        ),
        ("[[pools]]", "[pools]", "FILE:7:1: start each with a line [[pools]], in double brackets"),
        ("\"W\"", "0x1111", "FILE:9:8: user: put the value in quotes"),
        ("20", "\"soon\"", "FILE:2:17: reply_timeout: write a number of seconds"),
        ("kawpow", "x11", "FILE:1:8: algo: unknown algorithm \"x11\"; choose one of"),
        ("a:1", "W:secret@a", "FILE:8:7: url: bad url: no port"),
        ("\"secret\"", "secret", "FILE:10:8: "),
        (
            "\"secret\"",
            "\"${WARPICK_TEST_UNSET}\"",
            "FILE:10:8: pass: the environment has no WARPICK_TEST_UNSET",
        ),
    ];
    for (right, wrong, expected) in cases {
        let error = with_file(CLEAN.replace(right, wrong), &[]).unwrap_err();
        assert!(error.starts_with(expected) && !error.contains("secret"), "{error}");
    }
    let from_environment = with_file(CLEAN.replace("secret", "${PATH}"), &[]).unwrap();
    assert_eq!(from_environment.pools[0].password_to_send(), std::env::var("PATH").unwrap());
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (line, expected) in [
        ("-a kawpow -u W", "no pool is given"),
        ("-o a:1 -u W", "no algorithm is given"),
        ("-a kawpow -o a:1", "no login is given"),
        ("-a firopow -o http://a", "--reward-address"),
        ("-a kawpow --coin ETC -o a:1 -u W", "that coin uses etchash"),
        ("-a kawpow -o a:1 -u W --temp-stop 60 --temp-start 70", "must be below"),
        (
            "-a kawpow -o a:1 -u W -d 0,1 --temp-stop 80,60 --temp-start 70",
            "--temp-start (70) must be below --temp-stop (60)",
        ),
    ] {
        assert!(flags(line).unwrap_err().contains(expected), "{line}");
    }
}

#[test]
fn a_setting_that_would_do_nothing_gets_a_warning() {
    let cases = [
        ("--api-hosts rig", "--api-bind 1", "--api-hosts does nothing without --api-bind"),
        ("--log-file-size 20", "--log-file a.log", "--log-file-size does nothing without"),
        ("-d 0 --intensity 50,60", "-d 1", "--intensity has 2 values, but -d names only 1"),
    ];
    for (useless, remedy, expected) in cases {
        let line = format!("-o a:1 -a kawpow -u W {useless}");
        let warnings = flags(&line).unwrap().warnings;
        assert!(warnings.len() == 1 && warnings[0].contains(expected), "{line}: {warnings:?}");
        assert_eq!(
            flags(&format!("{line} {remedy}")).unwrap().warnings,
            [""; 0],
            "{line} {remedy}"
        );
    }
}

#[test]
fn a_file_that_only_got_a_warning_from_a_release_still_opens() {
    let cases = [
        ("temp_start = 60", "--temp-start does nothing without --temp-stop"),
        ("reward_address = 'ADDRESS'", "--reward-address is only for Firo"),
        ("devices = '0,,1'", "is read as \"0,1\""),
        ("pass = 'a${b}c'", "is used as it stands"),
    ];
    for (line, expected) in cases {
        let warnings = with_file(format!("{line}\n{CLEAN}"), &[]).unwrap().warnings;
        assert!(warnings.len() == 1 && warnings[0].contains(expected), "{line}: {warnings:?}");
    }
}

#[test]
fn a_stored_password_is_never_rewritten() {
    for password in ["pa$$word$", "a${b}c", "${a", "$HOME", " a\u{a0}b\u{a0}"] {
        let config = with_file(CLEAN.replace("secret", password), &[]).unwrap();
        assert_eq!(config.pools[0].password_to_send(), password);
    }
}

#[test]
fn a_flag_that_reaches_more_or_fewer_pools_than_it_seems_to_gets_a_warning() {
    let two_wallets = format!("{CLEAN}[[pools]]\nurl = 'b:1'\nuser = 'V'");
    let warnings = |more: &[&str]| with_file(&two_wallets, more).unwrap().warnings;
    assert!(warnings(&["-u", "NEW"])[0].contains("differ in user"));
    assert!(warnings(&["-a", "etchash"]).is_empty());

    let notices =
        |line: &str| translate(line.split(' ').map(Into::into).collect()).unwrap().notices;
    assert!(notices("-o a:1 -o b:1 --tls")[0].contains("another has no TLS"));
    for line in [
        "--tls -o a:1 -o b:1",
        "-o http://a -o b:1 --tls",
        "--tls 0 -o ssl://a:1 -o b:1",
        "-o ssl://a:1 -o b:1 --tls",
        "-o a:1 --ssl 0 -o b:1 --ssl 1",
    ] {
        assert!(notices(line).is_empty(), "{line}");
    }
}

#[test]
fn the_example_files_are_valid() {
    let files: Vec<_> =
        std::fs::read_dir("config").unwrap().map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    for path in files {
        let config = with_file(std::fs::read(&path).unwrap(), &[])
            .unwrap_or_else(|error| panic!("{path:?}: {error}"));
        assert_eq!(config.warnings, [""; 0], "{path:?}");
        assert!(
            config.pools.iter().all(|pool| pool.url.address.host.ends_with(".example")),
            "{path:?}"
        );
    }
}
