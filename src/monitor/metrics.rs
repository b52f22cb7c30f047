//! The snapshot in Prometheus's text format.

use std::fmt::Write;

use crate::farm::{DeviceStatus, Rates, Rejections, Shares, Status};

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Labels, already written out, and a value. An unknown value is left out.
type Sample = (String, Option<f64>);

#[derive(Default)]
struct Page(String);

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

fn labels<const N: usize>(pairs: [(&str, &str); N]) -> String {
    pairs.map(|(name, value)| label(name, value)).join(",")
}

impl Page {
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = Sample>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP warpick_{name} {help}\n# TYPE warpick_{name} {kind}");
        for (labels, value) in samples {
            let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            if let Some(value) = value {
                let _ = writeln!(self.0, "warpick_{name}{labels} {value}");
            }
        }
    }

    fn single(&mut self, name: &str, help: &str, value: impl Into<Option<f64>>) {
        self.family(name, help, [(String::new(), value.into())]);
    }
}

fn windows(rates: Rates) -> [Sample; 3] {
    [("10s", rates.ten_seconds), ("1m", rates.one_minute), ("15m", rates.fifteen_minutes)]
        .map(|(window, rate)| (label("window", window), rate))
}

fn counts<const N: usize>(name: &str, counts: [(&str, u64); N]) -> [Sample; N] {
    counts.map(|(value, count)| (label(name, value), Some(count as f64)))
}

fn outcomes(shares: Shares) -> [Sample; 5] {
    let Shares { accepted, rejected, stale, invalid, unanswered, .. } = shares;
    counts(
        "outcome",
        [
            ("accepted", accepted),
            ("rejected", rejected),
            ("stale", stale),
            ("invalid", invalid),
            ("unanswered", unanswered),
        ],
    )
}

pub(super) fn render(status: &Status) -> String {
    let mut page = Page::default();
    rig(&mut page, status);
    devices(&mut page, &status.devices);
    page.0
}

fn rig(page: &mut Page, status: &Status) {
    page.family("build_info", "Always 1.", [(label("version", status.version), Some(1.0))]);
    page.single("uptime_seconds", "Time since the miner started.", status.uptime_seconds);
    page.family("hashes_per_second", "The rig's hashrate.", windows(status.hashrate));
    let implied = status.implied.iter().flat_map(|implied| {
        [
            ("shares", implied.hashrate),
            ("low", implied.low),
            ("high", implied.high),
            ("counted", implied.reported),
        ]
    });
    page.family(
        "implied_hashes_per_second",
        "Since the first hash: the rate that shares imply, its 95% interval, and the counted rate.",
        implied.map(|(estimate, rate)| (label("estimate", estimate), Some(rate))),
    );
    let agrees = status.implied.map(|implied| f64::from(implied.agrees));
    page.single("hashrate_agrees", "1 while accepted shares bear out the counted rate.", agrees);
    page.family("shares_total", "Shares by what became of them.", outcomes(status.shares));
    let Rejections { low_difficulty, duplicate, invalid, unauthorized, other } = status.rejections;
    let reasons = [
        ("low_difficulty", low_difficulty),
        ("duplicate", duplicate),
        ("invalid", invalid),
        ("unauthorized", unauthorized),
        ("other", other),
    ];
    page.family("rejections_total", "Rejected shares by reason.", counts("reason", reasons));
    page.single(
        "share_latency_seconds",
        "The pool's median time to answer.",
        status.share_latency.map(|d| d.median_seconds),
    );
    page.single(
        "best_share_hashes",
        "The difficulty that the best share would have met.",
        status.best_share,
    );
    page.single(
        "blocks_total",
        "Accepted shares that met the network's target.",
        status.blocks as f64,
    );

    let pools = status.pools.iter().enumerate().map(|(index, pool)| {
        (
            labels([
                ("pool", &index.to_string()),
                ("url", &pool.url),
                ("algorithm", pool.algorithm),
            ]),
            Some(f64::from(pool.connected)),
        )
    });
    page.family("pool_connected", "1 for the pool in use.", pools);
    page.single(
        "pool_switches_total",
        "Changes from one pool to another.",
        status.pool_switches as f64,
    );
    let job = status.job.as_ref();
    page.single("job_difficulty_hashes", "Hashes per share.", job.map(|job| job.difficulty));
    page.single(
        "job_height",
        "The block height, where the pool gives it.",
        job.and_then(|job| Some(job.height? as f64)),
    );
    page.single("job_epoch", "The epoch being mined.", job.map(|job| f64::from(job.epoch)));
    page.single(
        "job_switch_seconds",
        "From reading a job to hashing it, 99th percentile.",
        status.job_switch.map(|d| d.p99_seconds),
    );
}

fn devices(page: &mut Page, devices: &[DeviceStatus]) {
    let mut each = |name: &str, help: &str, samples: &dyn Fn(&DeviceStatus) -> Vec<Sample>| {
        let all = devices.iter().flat_map(|device| {
            let own = label("device", &device.identity.label);
            samples(device).into_iter().map(move |(more, value)| {
                (format!("{own},{more}").trim_end_matches(',').into(), value)
            })
        });
        page.family(&format!("device_{name}"), help, all);
    };
    let one = |value: Option<f64>| vec![(String::new(), value)];
    let parts = |core: Option<u32>, memory: Option<u32>, unit: f64| {
        Vec::from(
            [("core", core), ("memory", memory)]
                .map(|(part, value)| (label("part", part), value.map(|v| f64::from(v) * unit))),
        )
    };

    each("info", "Always 1.", &|d| {
        vec![(
            labels([("name", &d.identity.name), ("pci", d.identity.pci.as_deref().unwrap_or(""))]),
            Some(1.0),
        )]
    });
    each("state", "1 for the state that it is in.", &|d| {
        vec![(label("state", d.state.name()), Some(1.0))]
    });
    each("faulty", "1 while it is stalled, recovering, set aside or too small.", &|d| {
        one(Some(d.state.is_faulty().into()))
    });
    each("hashes_per_second", "Its hashrate.", &|d| windows(d.hashrate).into());
    each("hashes_total", "Hashes that it has proved to have done.", &|d| {
        one(Some(d.hashes as f64))
    });
    each("hashes_per_joule", "Its efficiency.", &|d| {
        one(d.megahashes_per_joule.map(|mega| mega * 1e6))
    });
    each("shares_total", "Its shares by what became of them.", &|d| outcomes(d.shares).into());
    each("wrong_results_total", "Its results, samples included, that the CPU found wrong.", &|d| {
        one(Some(d.wrong as f64))
    });
    each("faults_total", "Times that it has failed.", &|d| one(Some(d.faults as f64)));
    each("dag_rebuilds_total", "Damaged DAGs rebuilt.", &|d| one(Some(d.dag_rebuilds as f64)));
    each("outgrown_in_seconds", "Time until the DAG no longer fits.", &|d| {
        one(d.outgrown_in_seconds)
    });
    each("temperature_celsius", "Its temperatures.", &|d| {
        parts(d.readings.core_celsius, d.readings.memory_celsius, 1.0)
    });
    each("clock_hertz", "Its clocks.", &|d| parts(d.readings.core_mhz, d.readings.memory_mhz, 1e6));
    each("fan_ratio", "Its fan's speed, from 0 to 1.", &|d| {
        one(d.readings.fan_percent.map(|percent| f64::from(percent) / 100.0))
    });
    each("power_watts", "Its power.", &|d| one(d.readings.watts));
    each("throttled", "1 for each thing that holds its clocks down.", &|d| {
        d.readings.throttled_by.iter().map(|reason| (label("reason", reason), Some(1.0))).collect()
    });
}
