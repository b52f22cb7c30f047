//! The parts of a translation that concern the pools, and that depend on the whole line.
//!
//! Where it is not certain which pool gets a port, a login or TLS, the line is refused.

use super::Translator;
use super::settings::{Setting, Settings};
use crate::config::ConfigError;
use crate::config::foreign::{DUAL_MINING, Miner, is_off, is_pool_address, piece};
use crate::pow::Algorithm;
use crate::stratum::PoolUrl;

const LOGIN_FLAGS: [&str; 3] = ["--user", "--pass", "--worker"];
const CARD_SETTINGS: [&str; 6] =
    ["--pl", "--lock-cclock", "--lock-mclock", "--cclock", "--mclock", "--fan"];

fn dual_mining(sign: &str) -> ConfigError {
    ConfigError(format!("{sign} is not possible: {DUAL_MINING}"))
}

impl Translator {
    pub(super) fn finish_pools(&mut self) -> Result<(), ConfigError> {
        self.remove_algorithm_indexes()?;
        self.settle_algorithm()?;
        let has_pool_list = self.split_pool_lists()?;
        self.join_ports()?;
        self.add_numbered_backups()?;
        self.read_algorithms_in_urls();
        self.settle_tls(has_pool_list)
    }

    /// Rigel starts a value with the number of the algorithm that it is for.
    fn remove_algorithm_indexes(&mut self) -> Result<(), ConfigError> {
        let mut has_index = false;
        for flag in ["--url", "--coin"].into_iter().chain(LOGIN_FLAGS).chain(CARD_SETTINGS) {
            for value in self.ours.values_mut(flag) {
                let is_for_another = value.starts_with("[2]") || value.starts_with("[3]");
                // A password may start with anything, and a second coin needs its own URL.
                if is_for_another && flag != "--pass" {
                    return Err(dual_mining(&format!("{flag} {}", &value[..3])));
                }
                if let Some(rest) = value.strip_prefix("[1]") {
                    *value = rest.into();
                    has_index = true;
                }
            }
        }
        if has_index {
            self.is_foreign = true;
            self.notice("[1] before a value is Rigel's number for the algorithm, and is left out");
        }
        Ok(())
    }

    fn settle_algorithm(&mut self) -> Result<(), ConfigError> {
        for flag in ["--algo", "--coin"] {
            if self.ours.values_mut(flag).any(|name| name.contains(['+', ';'])) {
                return Err(dual_mining(&format!("{flag} with two names")));
            }
        }
        let algorithms = self.ours.positions("--algo").len();
        if algorithms > 1 && self.line.miner == Some(Miner::SrbMiner) {
            return Err(dual_mining("a second --algorithm"));
        }
        if let Some(variant) = self.ours.take(piece::ALGORITHM_VARIANT) {
            self.ours.take("--algo");
            self.ours.add("--algo", variant);
        }

        // Beside an algorithm, other miners take any coin's name.
        let is_unknown_coin = |setting: &mut Setting| {
            let is_unknown = |name: &String| Algorithm::for_coin(name).is_err();
            setting.flag == "--coin" && setting.value.as_ref().is_some_and(is_unknown)
        };
        let names_algorithm = self.ours.values_mut("--algo").any(|name| name != "auto");
        if names_algorithm {
            let unknown_coins = self.ours.0.extract_if(.., is_unknown_coin).count();
            if unknown_coins > 0 {
                self.is_foreign = true;
                self.notice("--coin is ignored: warpick does not know that coin, so -a decides");
            }
        }
        Ok(())
    }

    /// Makes several pools of a list in one value. Returns whether there was one.
    fn split_pool_lists(&mut self) -> Result<bool, ConfigError> {
        let mut has_list = false;
        for at in self.ours.positions("--url").into_iter().rev() {
            let list = self.ours.0[at].text().to_owned();
            let separator = if list.contains('!') { '!' } else { ',' };
            let count = list.split(separator).count();
            if is_pool_address(&list) || count == 1 || !list.split(separator).all(is_pool_address) {
                continue;
            }
            has_list = true;
            self.ours
                .0
                .splice(at..=at, list.split(separator).map(|url| Setting::new("--url", url)));
            // BzMiner has one login for all.
            if self.line.miner != Some(Miner::BzMiner) {
                self.split_logins(separator, count)?;
            }
            // Positions have moved, and no miner takes two lists for one coin.
            break;
        }
        self.is_foreign |= has_list;
        Ok(has_list)
    }

    /// A value with a part for each pool is a list too.
    fn split_logins(&mut self, separator: char, pools: usize) -> Result<(), ConfigError> {
        for setting in std::mem::take(&mut self.ours.0) {
            let text = setting.text();
            let separator = if text.contains('!') { '!' } else { separator };
            let parts: Vec<_> = text.split(separator).collect();
            if setting.flag == "--user" && parts.len() != 1 && parts.len() != pools {
                let wallets = parts.len();
                return Err(ConfigError(format!(
                    "there are {wallets} wallets for {pools} pools; give one for all, or one for each"
                )));
            }
            // Many pools take options there, as in `c=RVN,mc=RVN`.
            let is_options = setting.flag == "--pass" && separator == ',' && text.contains('=');
            if LOGIN_FLAGS.contains(&setting.flag.as_str()) && parts.len() == pools && !is_options {
                self.ours.0.extend(parts.iter().map(|part| Setting::new(&setting.flag, *part)));
                self.notice(format!(
                    "{} is read as a list, with a part for each pool",
                    setting.flag
                ));
            } else {
                self.ours.0.push(setting);
            }
        }
        Ok(())
    }

    /// Ports pair off with the hosts that have none. If they cannot, each is for the host before it.
    fn join_ports(&mut self) -> Result<(), ConfigError> {
        let ports = self.ours.positions(piece::PORT);
        let mut hosts = self.ours.positions("--url");
        hosts.retain(|at| !has_port(self.ours.0[*at].text()));
        for (number, at) in ports.iter().enumerate() {
            let before = hosts.iter().rfind(|host| *host < at);
            let host = if hosts.len() == ports.len() { hosts.get(number) } else { before };
            let Some(&host) = host else {
                return Err(ConfigError("--port must follow a pool's host that has none".into()));
            };
            let url = format!("{}:{}", self.ours.0[host].text(), self.ours.0[*at].text());
            self.ours.0[host].value = Some(url);
        }
        self.ours.take(piece::PORT);
        Ok(())
    }

    /// Writes each pool out in full, so that none gets another's flags by its place on the line.
    fn add_numbered_backups(&mut self) -> Result<(), ConfigError> {
        let backups = std::mem::take(&mut self.backups);
        if backups.is_empty() {
            return Ok(());
        }
        let has_each_url = backups.values().all(|backup| backup.has("--url"));
        if !has_each_url || self.ours.positions("--url").len() != 1 {
            let remedy = "a numbered backup needs its own URL, and one first pool; \
                          or give each pool as -o URL -u LOGIN";
            return Err(ConfigError(remedy.into()));
        }

        let first_url = self.ours.take("--url").unwrap_or_default();
        let first_login = LOGIN_FLAGS.map(|flag| self.ours.take(flag));
        let is_used = |flag: &&str| backups.values().any(|backup| backup.has(flag));
        let used_by_backups: Vec<_> = LOGIN_FLAGS.into_iter().filter(is_used).collect();
        let mut first = Settings::default();
        first.add("--url", first_url);
        for (flag, value) in LOGIN_FLAGS.iter().zip(&first_login) {
            first.0.extend(value.iter().map(|value| Setting::new(flag, value)));
        }

        let names_algorithm = backups.values().any(|backup| backup.has("--algo"));
        let usual_algorithm = names_algorithm.then(|| self.take_algorithm());

        let shares_password = self.line.miner == Some(Miner::PhoenixMiner);
        for mut pool in [first].into_iter().chain(backups.into_values()) {
            self.ours.add("--url", pool.take("--url").unwrap_or_default());
            if let Some(usual) = &usual_algorithm {
                self.ours.add("--algo", pool.take("--algo").unwrap_or(usual.clone()));
            }
            let has_own_login = pool.has("--user");
            for (flag, of_first) in LOGIN_FLAGS.into_iter().zip(&first_login) {
                if of_first.is_none() && !used_by_backups.contains(&flag) {
                    continue;
                }
                let follows_first = flag != "--pass" || shares_password || !has_own_login;
                let inherited = of_first.clone().filter(|_| follows_first);
                let default = if flag == "--pass" { "x" } else { "" };
                self.ours.add(flag, pool.take(flag).or(inherited).unwrap_or(default.into()));
            }
        }
        Ok(())
    }

    /// Takes the line's algorithm or coin away, so that each pool can be given its own `--algo`.
    fn take_algorithm(&mut self) -> String {
        let coin = self.ours.take("--coin");
        self.ours.take("--algo").or(coin).unwrap_or("auto".into())
    }

    /// lolMiner names a backup pool's algorithm before its host, as in `etc:HOST:PORT`.
    fn read_algorithms_in_urls(&mut self) {
        let has_any = self.ours.values_mut("--url").any(|url| split_algorithm(url).is_some());
        if !has_any {
            return;
        }
        self.is_foreign = true;
        let usual = self.take_algorithm();
        for at in self.ours.positions("--url").into_iter().rev() {
            let url = self.ours.0[at].text().to_owned();
            let (algorithm, url) = split_algorithm(&url).unwrap_or((&usual, url.clone()));
            let pool = [Setting::new("--url", url), Setting::new("--algo", algorithm)];
            self.ours.0.splice(at..=at, pool);
        }
    }

    /// Ours is a switch, but other miners follow it with a word such as 1 or off.
    fn settle_tls(&mut self, has_pool_list: bool) -> Result<(), ConfigError> {
        let flags = self.ours.positions("--tls");
        let urls = self.ours.positions("--url");
        let wanted: Vec<_> = flags.iter().map(|at| !is_off(self.ours.0[*at].text())).collect();
        let is_mixed = wanted.contains(&true) && wanted.contains(&false);
        if is_mixed && flags.len() == urls.len() {
            return self.pair_tls_with_pools(&urls, &wanted);
        }

        let mut for_every_pool = Vec::new();
        for (&at, _) in flags.iter().zip(&wanted).filter(|(_, is_wanted)| **is_wanted) {
            let before = urls.iter().rfind(|url| **url < at).filter(|_| !has_pool_list);
            let is_secured = before.is_some_and(|url| secure(&mut self.ours.0[*url]));
            if !is_secured {
                for_every_pool.push(at);
            }
        }
        let may_stand_first = flags.first() < urls.first();
        if is_mixed && (may_stand_first || !for_every_pool.is_empty()) {
            let remedy = "it is not certain which pools are to use TLS; \
                          write stratum+ssl:// before those, and leave out --ssl and --tls";
            return Err(ConfigError(remedy.into()));
        }
        if wanted == [true] && for_every_pool.is_empty() && self.has_plain_stratum() {
            self.notice(
                "--tls is for the pool before it, and another has no TLS; \
                 put it before the first -o for all",
            );
        }
        for at in flags.into_iter().rev() {
            if for_every_pool.contains(&at) {
                self.ours.0[at].value = None;
            } else {
                self.ours.0.remove(at);
            }
        }
        Ok(())
    }

    fn pair_tls_with_pools(&mut self, urls: &[usize], wanted: &[bool]) -> Result<(), ConfigError> {
        let flags = self.ours.positions("--tls");
        let follows_its_pool =
            |(number, at): (usize, &usize)| urls.partition_point(|url| url < at) == number + 1;
        if !flags.iter().enumerate().all(follows_its_pool) {
            self.notice("each --ssl or --tls is for one pool, in the order given");
        }
        for (at, _) in urls.iter().zip(wanted).filter(|(_, is_wanted)| **is_wanted) {
            let url = &mut self.ours.0[*at];
            let is_secured = secure(url);
            if !is_secured && url.text().parse::<PoolUrl>().is_ok_and(|url| !url.tls) {
                return Err(ConfigError(
                    "for TLS, write that pool's URL with stratum+ssl://".into(),
                ));
            }
        }
        self.ours.take("--tls");
        Ok(())
    }

    fn has_plain_stratum(&mut self) -> bool {
        let is_plain = |url: &str| url.parse::<PoolUrl>().is_ok_and(|url| !url.tls && !url.http);
        self.ours.values_mut("--url").any(|url| is_plain(url))
    }
}

fn has_port(url: &str) -> bool {
    let after_colon = url.rsplit_once(':').map_or("", |(_, rest)| rest);
    after_colon.split('/').next().is_some_and(|port| port.parse::<u16>().is_ok())
}

/// The algorithm before a URL's host, and the URL without it.
fn split_algorithm(url: &str) -> Option<(&'static str, String)> {
    let host_start = url.find("://").map_or(0, |at| at + "://".len());
    let (scheme, rest) = url.split_at(host_start);
    let (ticker, address) = rest.split_once(':')?;
    let algorithm = match ticker.to_lowercase().as_str() {
        "eth" => "ethash",
        "etc" => "etchash",
        _ => return None,
    };
    let is_meant = !is_pool_address(url) && is_pool_address(address);
    is_meant.then(|| (algorithm, format!("{scheme}{address}")))
}

/// Gives the URL a scheme with TLS. Returns false if its scheme cannot be rewritten.
fn secure(setting: &mut Setting) -> bool {
    let Some(url) = &mut setting.value else { return false };
    if !url.contains("://") {
        *url = format!("stratum+ssl://{url}");
    } else if url.contains("+tcp://") {
        *url = url.replacen("+tcp://", "+ssl://", 1);
    } else {
        return false;
    }
    true
}
