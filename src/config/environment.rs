//! A pool, a wallet and an algorithm from the environment, as a container is given them.
//!
//! They stand in for what neither a flag nor a file gives, and override nothing. So a stray variable
//! cannot take a rig from its pool or its wallet. None has a default.

use super::file::variable;
use super::keys::PLACE;
use super::layer::Layer;
use super::layers::Layers;
use super::{ConfigError, PoolArgs};

const URL: &str = "WARPICK_URL";
/// Each with the key that it gives to the pools outside any group.
const DEFAULTS: [(&str, &str); 2] = [("WARPICK_ALGO", "algo"), ("WARPICK_USER", "user")];

/// Lays the variables under the files' layers. `has_pool_flag` is whether there is a `-o`.
pub(super) fn lay_under(files: &mut Layers, has_pool_flag: bool) -> Result<(), ConfigError> {
    for (name, key) in DEFAULTS {
        let Some(value) = value_of(name).filter(|_| files.pool_defaults.get(key).is_none()) else {
            continue;
        };
        let default = checked(name, key, &value)?.with_coin_as_algorithm()?;
        files.pool_defaults = Layer::stack([&default, &files.pool_defaults]);
    }

    if has_pool_flag || !files.pools.is_empty() {
        return Ok(());
    }
    // Not by commas, which a password may have.
    for url in value_of(URL).unwrap_or_default().split_whitespace() {
        let mut pool = checked(URL, "url", url.trim_end_matches(','))?;
        pool.set(PLACE, URL);
        files.pools.push(pool);
    }
    Ok(())
}

/// Docker's files of variables keep the quotes that a shell would take off.
fn value_of(name: &str) -> Option<String> {
    let value = variable(name)?;
    let value = value.trim().trim_matches(['"', '\'']);
    (!value.is_empty()).then(|| value.into())
}

fn checked(name: &str, key: &str, value: &str) -> Result<Layer, ConfigError> {
    let mut layer = Layer::default();
    layer.set(key, value);
    layer.build::<PoolArgs>().map_err(|error| error.at(Some(name)))?;
    Ok(layer)
}
