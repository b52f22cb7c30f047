//! The resolved settings in the form of a file, for `--dry-run`. Secrets are hidden.

use std::fmt::Write;

use clap::{Args, Command};

use super::layers::{Layer, Layers, parser_for};
use super::{GpuArgs, GpuTable, PoolArgs, RigArgs};
use crate::stratum::Pool;

const HIDDEN: &str = "***";

pub(super) fn toml(layers: &Layers, pools: &[Pool]) -> String {
    let mut text = table::<RigArgs>(&layers.rig) + &table::<GpuArgs>(&layers.rig);
    for (layer, pool) in layers.pools.iter().zip(pools) {
        let mut layer = layer.clone();
        layer.set("algo", if pool.algorithm_is_open { "auto" } else { pool.algorithm.name() });
        layer.set("url", format!("{}{}", pool.url, pool.url.path));
        if let Some(proxy) = &pool.proxy {
            let login =
                proxy.login.as_ref().map_or(String::new(), |(user, _)| format!("{user}:{HIDDEN}@"));
            layer.set("proxy", format!("socks5://{login}{}", proxy.address));
        }
        let _ = write!(text, "\n[[pools]]\n{}", table::<PoolArgs>(&layer));
    }
    for layer in &layers.gpus {
        let _ = write!(text, "\n[[gpus]]\n{}{}", table::<GpuTable>(layer), table::<GpuArgs>(layer));
    }
    text
}

fn table<T: Args>(layer: &Layer) -> String {
    let parser: Command = parser_for::<T>();
    let line = |arg: &clap::Arg| {
        let key = arg.get_long()?;
        let default = arg.get_default_values().first().and_then(|value| value.to_str());
        let value = match (key, layer.get(key).or(default)?) {
            (_, switch) if !arg.get_action().takes_values() => {
                (switch == "true").then(|| switch.to_owned())?
            }
            ("api-token", "") => return None,
            ("pass" | "api-token", _) => format!("{HIDDEN:?}"),
            ("on-gpu-error" | "log-level" | "dialect" | "devices" | "device" | "variant", name) => {
                format!("{:?}", name.to_lowercase())
            }
            (_, text) => serde_json::Value::from(text).to_string(),
        };
        Some(format!("{} = {value}\n", key.replace('-', "_")))
    };
    parser.get_arguments().filter_map(line).collect()
}
