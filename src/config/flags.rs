//! The command line as layers. The work is in telling which flag is for which pool.

use clap::parser::ValueSource;
use clap::{ArgAction, ArgMatches, Command};

use super::layers::{Layer, Layers, PRIVATE, parser_for};
use super::{ConfigError, GpuArgs, PoolArgs, RigArgs};
use crate::stratum::PoolUrl;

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
        None => layers.pool_overrides = last_values(&flags).expanded()?,
    }
    Ok(layers)
}

/// A flag given once is for every pool, and one given as often as `-o` pairs off with those.
/// Otherwise it is for the nearest run of `-o`s: the one before it, or the one after it on a
/// line that puts its flags first. A pool that is left without takes after the one before it.
fn share_out(flags: &[Given], urls: &Given) -> Result<Vec<Layer>, ConfigError> {
    let places: Vec<usize> = urls.values.iter().map(|(place, _)| *place).collect();
    let (count, others) = (places.len(), flags.iter().filter(|flag| flag.key != "url"));
    let flags_come_first =
        others.clone().any(|flag| flag.values.len() > 1 && flag.values[0].0 < places[0]);
    let starts_run = |pool: usize| {
        let is_between = |(at, _): &(usize, String)| (places[pool - 1]..places[pool]).contains(at);
        pool == 0 || pool == count || others.clone().any(|flag| flag.values.iter().any(is_between))
    };
    let run_of = |pool: usize| {
        (0..=pool).rfind(|p| starts_run(*p)).unwrap_or(0)
            ..(pool + 1..=count).find(|p| starts_run(*p)).unwrap_or(count)
    };

    let (mut shared, mut own) = (Layer::default(), vec![Layer::default(); count]);
    for Given { key, values, .. } in flags {
        let mut next_free = 0;
        for (nth, (place, value)) in values.iter().enumerate() {
            let urls_before = places.partition_point(|url| url < place);
            let is_for_all =
                !PRIVATE.contains(&key.as_str()) || (urls_before == 0 && !flags_come_first);
            let pools = match values.len() {
                times if times == count => nth..nth + 1,
                1 if is_for_all => {
                    shared.set(key, value);
                    continue;
                }
                _ if flags_come_first => run_of(urls_before.min(count - 1)),
                _ => run_of(urls_before.saturating_sub(1)),
            };
            let first = next_free.clamp(pools.start, pools.end - 1);
            own[first..pools.end].iter_mut().for_each(|layer| layer.set(key, value));
            next_free = first + 1;
        }
    }

    let (shared, mut pools, mut password) = (shared.expanded()?, Vec::<Layer>::new(), None);
    for given in own {
        let is_node = given
            .get("url")
            .and_then(|url| url.parse::<PoolUrl>().ok())
            .is_some_and(|url| url.http);
        let layer = given.clone().expanded()?;
        let keeps_login = layer.get("user").is_none();
        let passes_on = |key: &str| !PRIVATE.contains(&key) && (key != "worker" || keeps_login);
        let mut inherited = pools.last().map(|before| before.only(passes_on)).unwrap_or_default();
        // A password goes on only with its login, never out of a URL, and never from node to pool.
        password = password.filter(|(_, was_node)| keeps_login && *was_node == is_node);
        password = given.get("pass").map(|own| (own.to_owned(), is_node)).or(password);
        if let Some((text, _)) = &password {
            inherited.set("pass", text);
        }
        pools.push(Layer::stack([&inherited, &shared, &layer]));
    }
    Ok(pools)
}
