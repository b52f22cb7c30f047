//! The command line as layers. The work is in telling which flag is for which pool.

use clap::parser::ValueSource;
use clap::{ArgAction, ArgMatches, Command};

use super::layers::{Layer, Layers, parser_for};
use super::{ConfigError, GpuArgs, PoolArgs, RigArgs};

/// Given once, these are still not for every pool: one pool must not learn another's password.
const PRIVATE: [&str; 3] = ["pass", "tls-fingerprint", "dialect"];

/// Lets `-d` and each pool flag that takes a value be given many times.
pub(crate) fn repeatable(mine: Command) -> Command {
    let pool = parser_for::<PoolArgs>();
    mine.args_override_self(true).mut_args(|arg| {
        let repeats = arg.get_id() == "devices"
            || pool.get_arguments().any(|own| own.get_id() == arg.get_id());
        if repeats && arg.get_action().takes_values() { arg.action(ArgAction::Append) } else { arg }
    })
}

/// One flag: its key, and each of its values with its place on the command line.
struct Given {
    key: String,
    values: Vec<(usize, String)>,
    from_environment: bool,
}

fn given(matches: &ArgMatches, parser: &Command) -> Vec<Given> {
    let read = |arg: &clap::Arg| {
        let id = arg.get_id().as_str();
        let source =
            matches.value_source(id).filter(|source| *source != ValueSource::DefaultValue)?;
        let values = matches.get_raw(id)?.map(|value| value.to_string_lossy().into_owned());
        let values = matches.indices_of(id)?.zip(values).collect();
        Some(Given {
            key: arg.get_long()?.into(),
            values,
            from_environment: source == ValueSource::EnvVariable,
        })
    };
    parser.get_arguments().filter_map(read).collect()
}

pub(super) fn read(matches: &ArgMatches) -> Result<Layers, ConfigError> {
    let mut layers = Layers::default();
    for flag in
        [parser_for::<RigArgs>(), parser_for::<GpuArgs>()].iter().flat_map(|p| given(matches, p))
    {
        let values: Vec<_> = flag.values.into_iter().map(|(_, value)| value).collect();
        layers.rig.set(&flag.key, values.join(","));
    }

    let (from_environment, flags): (Vec<_>, Vec<_>) = given(matches, &parser_for::<PoolArgs>())
        .into_iter()
        .partition(|flag| flag.from_environment);
    let last_values = |flags: &[Given]| {
        Layer(
            flags
                .iter()
                .filter_map(|flag| Some((flag.key.clone(), flag.values.last()?.1.clone())))
                .collect(),
        )
    };
    layers.pool_defaults = last_values(&from_environment);
    match flags.iter().find(|flag| flag.key == "url") {
        Some(urls) => layers.pools = share_out(&flags, urls)?,
        None => layers.pool_overrides = last_values(&flags).spelt_out()?,
    }
    Ok(layers)
}

/// A flag given once is for every pool, and one given as often as `-o` pairs off with those.
/// Otherwise it is for the `-o`, or run of them, that it follows. A pool that is left without
/// takes after the one before it.
fn share_out(flags: &[Given], urls: &Given) -> Result<Vec<Layer>, ConfigError> {
    let places: Vec<usize> = urls.values.iter().map(|(place, _)| *place).collect();
    let others = || flags.iter().filter(|flag| flag.key != "url").flat_map(|flag| &flag.values);
    let starts_run = |pool: usize| {
        pool == 0 || others().any(|(at, _)| (places[pool - 1]..places[pool]).contains(at))
    };

    let mut own = vec![Layer::default(); places.len()];
    for Given { key, values, .. } in flags {
        let mut next_free = 0;
        for (nth, (place, value)) in values.iter().enumerate() {
            let last = places.iter().rposition(|url| url < place);
            let pools = match last {
                _ if values.len() == places.len() => nth..=nth,
                Some(last) if values.len() > 1 || PRIVATE.contains(&key.as_str()) => {
                    let first = (0..=last).rfind(|pool| starts_run(*pool)).unwrap_or(0);
                    first.max(next_free).min(last)..=last
                }
                _ => 0..=places.len() - 1,
            };
            next_free = pools.start() + 1;
            own[pools].iter_mut().for_each(|layer| layer.set(key, value));
        }
    }

    let mut pools: Vec<Layer> = Vec::new();
    for layer in own {
        let layer = layer.spelt_out()?;
        let same_user =
            |before: &Layer| layer.get("user").is_none_or(|user| Some(user) == before.get("user"));
        let inherited = pools.last().map(|before| {
            before.only(|key| match key {
                "pass" | "worker" => same_user(before),
                key => !PRIVATE.contains(&key),
            })
        });
        pools.push(Layer::stack(inherited.iter().chain([&layer])));
    }
    Ok(pools)
}
