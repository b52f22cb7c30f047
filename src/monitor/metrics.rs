//! The snapshot in Prometheus's text format.
//!
//! Every metric is always declared, and a sample whose value is unknown is left out. Names, types
//! and labels are released: add to them, but change none. docs/api.md lists them.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::farm::{
    DeviceStatus, Energy, GroupStatus, Health, Implied, Level, PoolStatus, ProblemKind, Rates,
    Rejections, Shares, Status,
};
use crate::units::JOULES_PER_KWH;

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// One line of a metric.
struct Sample {
    /// Each as `name="value"`, already escaped.
    labels: Vec<String>,
    value: Option<f64>,
}

impl Sample {
    fn new(value: impl Into<Option<f64>>) -> Sample {
        Sample { labels: Vec::new(), value: value.into() }
    }

    fn count(count: u64) -> Sample {
        Sample::new(count as f64)
    }

    fn with(mut self, name: &str, value: &str) -> Sample {
        self.labels.push(label(name, value));
        self
    }
}

fn label(name: &str, value: &str) -> String {
    let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("{name}=\"{escaped}\"")
}

struct Page<'a> {
    text: String,
    pools: &'a [PoolStatus],
    devices: &'a [DeviceStatus],
}

impl Page<'_> {
    /// A name that ends in `_total` is a counter's, and any other a gauge's.
    fn metric(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = Sample>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.text, "# HELP warpick_{name} {help}");
        let _ = writeln!(self.text, "# TYPE warpick_{name} {kind}");
        for Sample { labels, value } in samples {
            let Some(value) = value else { continue };
            let _ = if labels.is_empty() {
                writeln!(self.text, "warpick_{name} {value}")
            } else {
                writeln!(self.text, "warpick_{name}{{{}}} {value}", labels.join(","))
            };
        }
    }

    /// A metric with one value and no label.
    fn single(&mut self, name: &str, help: &str, value: impl Into<Option<f64>>) {
        self.metric(name, help, [Sample::new(value)]);
    }

    /// The metric `pool_NAME`, with each pool's sample under its place and its URL.
    fn per_pool(&mut self, name: &str, help: &str, sample_of: fn(&PoolStatus) -> Option<Sample>) {
        let mut samples = Vec::new();
        for (index, pool) in self.pools.iter().enumerate() {
            let Some(mut sample) = sample_of(pool) else { continue };
            sample.labels.splice(..0, [label("pool", &index.to_string()), label("url", &pool.url)]);
            samples.push(sample);
        }
        self.metric(&format!("pool_{name}"), help, samples);
    }

    /// The metric `device_NAME`, with each device's samples under its label.
    fn per_device<S: IntoIterator<Item = Sample>>(
        &mut self,
        name: &str,
        help: &str,
        samples_of: impl Fn(&DeviceStatus) -> S,
    ) {
        let mut samples = Vec::new();
        for device in self.devices {
            for mut sample in samples_of(device) {
                sample.labels.insert(0, label("device", &device.identity.label));
                samples.push(sample);
            }
        }
        self.metric(&format!("device_{name}"), help, samples);
    }
}

pub(super) fn render(status: &Status) -> String {
    let mut page = Page { text: String::new(), pools: &status.pools, devices: &status.devices };
    rig_metrics(&mut page, status);
    health_metrics(&mut page, &status.health);
    share_metrics(&mut page, status);
    pool_metrics(&mut page, status);
    group_metrics(&mut page, status);
    device_metrics(&mut page);
    sensor_metrics(&mut page);
    energy_metrics(&mut page, status.energy);
    settings_metrics(&mut page);
    page.text
}

fn rig_metrics(page: &mut Page<'_>, status: &Status) {
    page.metric("build_info", "Always 1.", [Sample::new(1.0).with("version", &status.version)]);
    page.single("uptime_seconds", "Time since the miner started.", status.uptime_seconds);
    page.single(
        "restarts_total",
        "Miner processes that the watchdog has replaced.",
        status.restarts as f64,
    );
    page.metric("hashes_per_second", "The rig's hashrate.", by_window(status.hashrate));
    page.metric(
        "implied_hashes_per_second",
        "Since the first hash: the rate that shares imply, its 95% interval, and the counted rate.",
        status.implied.into_iter().flat_map(by_estimate),
    );
    let agrees = status.implied.map(|implied| f64::from(implied.agrees));
    page.single("hashrate_agrees", "1 while accepted shares bear out the counted rate.", agrees);
}

fn health_metrics(page: &mut Page<'_>, health: &Health) {
    let levels = Level::ALL
        .map(|level| Sample::new(f64::from(level == health.level)).with("level", level.name()));
    page.metric(
        "health",
        "1 for the level of the verdict on the rig, and 0 for the others.",
        levels,
    );

    let kinds: BTreeSet<_> = health.problems.iter().map(|problem| problem.kind.name()).collect();
    let problems = kinds.into_iter().map(|kind| Sample::new(1.0).with("kind", kind));
    page.metric("problem", "1 for each kind of problem that the rig has.", problems);

    let kinds_of = |device: &DeviceStatus| -> Vec<ProblemKind> {
        health.problems_of(&device.identity.label).map(|problem| problem.kind).collect()
    };
    page.per_device("problem", "1 for each kind of problem that it has.", |device| {
        kinds_of(device).into_iter().map(|kind| Sample::new(1.0).with("kind", kind.name()))
    });
    page.per_device(
        "faulty",
        "1 while it cannot mine, and after a fault until it hashes again.",
        |device| [Sample::new(f64::from(kinds_of(device).contains(&ProblemKind::CardFaulty)))],
    );
}

fn share_metrics(page: &mut Page<'_>, status: &Status) {
    page.metric("shares_total", "Shares by what became of them.", by_outcome(status.shares));
    page.metric("rejections_total", "Rejected shares by reason.", by_reason(status.rejections));
    let latency = status.share_latency.map(|delays| delays.median_seconds);
    page.single("share_latency_seconds", "The pool's median time to answer.", latency);
    let best = status.best_share;
    page.single("best_share_hashes", "The difficulty that the best share would have met.", best);
    let blocks = status.blocks as f64;
    page.single("blocks_total", "Accepted shares that met the network's target.", blocks);
}

fn pool_metrics(page: &mut Page<'_>, status: &Status) {
    page.per_pool("connected", "1 for the pool in use.", |pool| {
        Some(Sample::new(f64::from(pool.connected)).with("algorithm", &pool.algorithm))
    });
    page.per_pool("first_choice", "1 for the pool that is mined whenever it can be.", |pool| {
        Some(Sample::new(f64::from(pool.first_choice)))
    });
    page.per_pool("state", "1 for the state that it is in.", |pool| {
        Some(Sample::new(1.0).with("state", pool.state.name()))
    });
    page.per_pool("last_problem", "1 for the kind of problem that it last had.", |pool| {
        Some(Sample::new(1.0).with("problem", pool.last_problem_kind.as_ref()?))
    });
    page.per_pool("not_paying_total", "Times that mining for it has stopped earning.", |pool| {
        Some(Sample::count(pool.times_not_paying))
    });
    let switches = status.pool_switches as f64;
    page.single("pool_switches_total", "Changes from one pool to another.", switches);

    let job = status.job.as_ref();
    page.single("job_difficulty_hashes", "Hashes per share.", job.map(|job| job.difficulty));
    let height = job.and_then(|job| job.height).map(|height| height as f64);
    page.single("job_height", "The block height, where the pool gives it.", height);
    page.single("job_epoch", "The epoch being mined.", job.map(|job| f64::from(job.epoch)));
    let delay = status.job_switch.map(|delays| delays.p99_seconds);
    page.single("job_switch_seconds", "From reading a job to hashing it, 99th percentile.", delay);
}

fn group_metrics(page: &mut Page<'_>, status: &Status) {
    page.per_pool("group", "1 for the group that it is in.", |pool| {
        Some(Sample::new(1.0).with("group", &pool.group))
    });
    page.per_device("group", "1 for the group that it is in.", |device| {
        device.group.as_ref().map(|name| Sample::new(1.0).with("group", name))
    });

    let mut per_group = |name: &str, help: &str, samples_of: fn(&GroupStatus) -> Vec<Sample>| {
        let mut samples = Vec::new();
        for group in &status.groups {
            samples
                .extend(samples_of(group).into_iter().map(|each| each.with("group", &group.name)));
        }
        page.metric(&format!("group_{name}"), help, samples);
    };
    per_group("hashes_per_second", "Its devices' hashrate.", |group| {
        by_window(group.hashrate).into()
    });
    per_group("job_difficulty_hashes", "Hashes per share.", |group| {
        vec![Sample::new(group.job.as_ref().map(|job| job.difficulty))]
    });
    per_group("job_height", "The block height, where the pool gives it.", |group| {
        let height = group.job.as_ref().and_then(|job| job.height);
        vec![Sample::new(height.map(|height| height as f64))]
    });
    per_group("job_epoch", "The epoch being mined.", |group| {
        vec![Sample::new(group.job.as_ref().map(|job| f64::from(job.epoch)))]
    });
}

fn device_metrics(page: &mut Page<'_>) {
    page.per_device("info", "Always 1.", |device| {
        let pci = device.identity.pci.as_deref().unwrap_or("");
        [Sample::new(1.0).with("name", &device.identity.name).with("pci", pci)]
    });
    page.per_device("state", "1 for the state that it is in.", |device| {
        [Sample::new(1.0).with("state", device.state.name())]
    });
    page.per_device("hashes_per_second", "Its hashrate.", |device| by_window(device.hashrate));
    page.per_device("hashes_total", "Hashes that it has proved to have done.", |device| {
        [Sample::count(device.hashes)]
    });
    page.per_device("hashes_per_joule", "Its efficiency.", |device| {
        [Sample::new(device.megahashes_per_joule.map(|mega| mega * 1e6))]
    });
    page.per_device("shares_total", "Its shares by what became of them.", |device| {
        by_outcome(device.shares)
    });
    page.per_device(
        "wrong_results_total",
        "Its results, samples included, that the CPU found wrong.",
        |device| [Sample::count(device.wrong)],
    );
    page.per_device("faults_total", "Times that it has failed.", |device| {
        [Sample::count(device.faults)]
    });
    page.per_device("dag_rebuilds_total", "Damaged DAGs rebuilt.", |device| {
        [Sample::count(device.dag_rebuilds)]
    });
    page.per_device("outgrown_in_seconds", "Time until the DAG no longer fits.", |device| {
        [Sample::new(device.outgrown_in_seconds)]
    });
}

fn sensor_metrics(page: &mut Page<'_>) {
    page.per_device("temperature_celsius", "Its temperatures.", |device| {
        [
            Sample::new(device.readings.core_celsius.map(f64::from)).with("part", "core"),
            Sample::new(device.readings.memory_celsius.map(f64::from)).with("part", "memory"),
        ]
    });
    page.per_device("clock_hertz", "Its clocks.", |device| {
        let hertz = |mhz: u32| f64::from(mhz) * 1e6;
        [
            Sample::new(device.readings.core_mhz.map(hertz)).with("part", "core"),
            Sample::new(device.readings.memory_mhz.map(hertz)).with("part", "memory"),
        ]
    });
    page.per_device("fan_ratio", "Its fan's speed, from 0 to 1.", |device| {
        [Sample::new(device.readings.fan_percent.map(|percent| f64::from(percent) / 100.0))]
    });
    page.per_device("power_watts", "Its power.", |device| [Sample::new(device.readings.watts)]);
    page.per_device("throttled", "1 for each thing that holds its clocks down.", |device| {
        let reasons = device.readings.throttled_by.iter();
        reasons.map(|reason| Sample::new(1.0).with("reason", reason)).collect::<Vec<_>>()
    });
}

/// A power cut can set the stored totals back a little, so they are no counters.
fn energy_metrics(page: &mut Page<'_>, of_rig: Option<Energy>) {
    let by_period = |today: Option<f64>, total: Option<f64>| {
        [Sample::new(today).with("period", "today"), Sample::new(total).with("period", "all")]
    };
    let joules = |kwh: f64| Some(kwh * JOULES_PER_KWH);
    let used = of_rig.map(|energy| by_period(joules(energy.today_kwh), joules(energy.total_kwh)));
    let cost = of_rig.map(|energy| by_period(energy.today_cost, energy.total_cost));
    page.metric("used_joules", "The cards' energy, today and in all.", used.into_iter().flatten());
    page.metric("energy_cost", "What that has cost.", cost.into_iter().flatten());
    page.per_device("energy_joules_total", "Its energy since the start.", |device| {
        device.energy.map(|energy| Sample::new(energy.joules_of_this_run))
    });
}

fn settings_metrics(page: &mut Page<'_>) {
    let hertz = |mhz: Option<f64>| Sample::new(mhz.map(|mhz| mhz * 1e6));
    page.per_device("power_limit_watts", "The power limit that warpick has set.", |device| {
        [Sample::new(device.settings.power_limit_watts.map(f64::from))]
    });
    page.per_device("clock_lock_hertz", "The clocks that warpick has locked.", |device| {
        [
            hertz(device.settings.core_lock_mhz.map(f64::from)).with("part", "core"),
            hertz(device.settings.memory_lock_mhz.map(f64::from)).with("part", "memory"),
        ]
    });
    let help = "The offsets that warpick has set. The memory's is twice Afterburner's figure.";
    page.per_device("clock_offset_hertz", help, |device| {
        [
            hertz(device.settings.core_offset_mhz.map(f64::from)).with("part", "core"),
            hertz(device.settings.memory_offset_mhz.map(f64::from)).with("part", "memory"),
        ]
    });
    page.per_device(
        "fan_set_ratio",
        "The fan speed that warpick has set, from 0 to 1.",
        |device| {
            [Sample::new(device.settings.fan_percent.map(|percent| f64::from(percent) / 100.0))]
        },
    );
    page.per_device("offset_steps_down", "Quarters taken off its offsets, for errors.", |device| {
        [Sample::new(f64::from(device.settings.steps_down))]
    });
}

fn by_window(rates: Rates) -> [Sample; 3] {
    [
        Sample::new(rates.ten_seconds).with("window", "10s"),
        Sample::new(rates.one_minute).with("window", "1m"),
        Sample::new(rates.fifteen_minutes).with("window", "15m"),
    ]
}

fn by_estimate(implied: Implied) -> [Sample; 4] {
    [
        Sample::new(implied.hashrate).with("estimate", "shares"),
        Sample::new(implied.low).with("estimate", "low"),
        Sample::new(implied.high).with("estimate", "high"),
        Sample::new(implied.reported).with("estimate", "counted"),
    ]
}

fn by_outcome(shares: Shares) -> [Sample; 5] {
    [
        Sample::count(shares.accepted).with("outcome", "accepted"),
        Sample::count(shares.rejected).with("outcome", "rejected"),
        Sample::count(shares.stale).with("outcome", "stale"),
        Sample::count(shares.invalid).with("outcome", "invalid"),
        Sample::count(shares.unanswered).with("outcome", "unanswered"),
    ]
}

fn by_reason(rejections: Rejections) -> [Sample; 5] {
    [
        Sample::count(rejections.low_difficulty).with("reason", "low_difficulty"),
        Sample::count(rejections.duplicate).with("reason", "duplicate"),
        Sample::count(rejections.invalid).with("reason", "invalid"),
        Sample::count(rejections.unauthorized).with("reason", "unauthorized"),
        Sample::count(rejections.other).with("reason", "other"),
    ]
}
