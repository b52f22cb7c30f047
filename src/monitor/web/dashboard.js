// Polls api/status and shows it. Everything goes in as text, never as markup: some is the pool's.
"use strict";

const POINTS = 600;
const FAULTS = ["stalled", "recovering", "set_aside", "too_small"];
const history = [];

const $ = (id) => document.getElementById(id);
const known = (value, show) => (value === null || value === undefined ? "–" : show(value));
const unit = (value, suffix, digits = 0) => known(value, (v) => v.toFixed(digits) + suffix);

function scaled(value, suffix = "") {
  return known(value, (v) => {
    const power = Math.min(6, Math.floor(Math.log10(Math.max(v, 1)) / 3));
    return `${(v / 1000 ** power).toFixed(power ? 1 : 0)}\u00a0${["", ..."kMGTPE"][power]}${suffix}`;
  });
}
const rate = (value) => scaled(value, "H/s");

function duration(seconds) {
  const units = [[31557600, "years"], [86400, "days"], [3600, "hours"], [60, "minutes"]];
  const [size, name] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${name}`;
}

function element(tag, children, className = "") {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

const pairs = (object) =>
  Object.entries(object).map(([name, value]) => element("div", [element("dt", [name]), element("dd", [value])]));

function notice(id, text) {
  Object.assign($(id), { textContent: text, hidden: !text });
}

function plot(name, values, show) {
  const top = 1.15 * Math.max(1, ...values);
  const points = values.map((value, i) => `${i},${100 - (100 * value) / top}`).join(" ");
  const shape = (tag, points) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    node.setAttribute("points", points);
    return node;
  };
  const svg = $(`${name}-plot`);
  svg.setAttribute("viewBox", `0 0 ${Math.max(values.length - 1, 10)} 100`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.replaceChildren(shape("polygon", `0,100 ${points} ${values.length - 1},100`), shape("polyline", points));
  $(`${name}-scale`).textContent = `0 to ${show(top)}, last ${duration(values.length)}`;
  svg.parentNode.hidden = values.length === 0;
}

function deviceCard(device) {
  const state = device.state.replaceAll("_", " ") + (device.reason ? `: ${device.reason}` : "");
  const title = element("p", [
    element("b", [device.label]),
    element("span", [device.name === device.label ? "" : device.name]),
    element("span", [state], FAULTS.includes(device.state) ? "faulty" : device.state),
  ]);
  const figures = pairs({
    "10 s": rate(device.hashrate["10s"]),
    "1 min": rate(device.hashrate["1m"]),
    "15 min": rate(device.hashrate["15m"]),
    Accepted: `${device.shares.accepted} of ${device.shares.found}`,
    "Core, memory": `${unit(device.core_celsius, "°")}, ${unit(device.memory_celsius, "°")}`,
    "Power, fan": `${unit(device.watts, " W")}, ${unit(device.fan_percent, "%")}`,
    "MH/J": unit(device.megahashes_per_joule, "", 3),
    "DAG fits for": known(device.outgrown_in_seconds, duration),
  });
  return element("article", [title, element("dl", figures)]);
}

function show(status) {
  const { hashrate, implied, shares, job } = status;
  const pool = status.pools.find((pool) => pool.connected);
  const texts = {
    pool: pool ? `${pool.algorithm} at ${pool.url}` : "not connected",
    uptime: `version ${status.version}, up ${duration(status.uptime_seconds)}`,
    rate: rate(hashrate["10s"]),
    "longer-rates": `1 min ${rate(hashrate["1m"])}, 15 min ${rate(hashrate["15m"])}`,
    implied: rate(implied?.hashrate),
    interval: known(implied, (i) => `95%: ${rate(i.low)} to ${rate(i.high)}`),
    accepted: shares.accepted,
    lost: ["rejected", "stale", "invalid", "unanswered"].map((kind) => `${shares[kind]}\u00a0${kind}`).join(", "),
    watts: unit(status.watts, " W"),
    efficiency: unit(status.megahashes_per_joule, " MH/J", 3),
  };
  for (const [id, text] of Object.entries(texts)) $(id).textContent = text;
  notice("alert", implied?.agrees === false ? "The accepted shares do not bear out the counted hashrate." : "");
  notice("message", status.message ? `The pool says: ${status.message}` : "");

  $("devices").replaceChildren(...status.devices.map(deviceCard));
  $("facts").replaceChildren(...pairs({
    Height: known(job?.height, String),
    Epoch: known(job?.epoch, String),
    DAG: known(job?.dag_bytes, (bytes) => unit(bytes / 2 ** 30, " GiB", 2)),
    Difficulty: scaled(job?.difficulty),
    "Best share": scaled(status.best_share),
    Blocks: status.blocks,
    "Share latency": known(status.share_latency, (delays) => unit(1000 * delays.median_seconds, " ms")),
    "Last rejection": status.last_rejection ?? "–",
  }));

  const temperatures = status.devices.map((device) => device.core_celsius).filter((celsius) => celsius !== null);
  history.push({ rate: hashrate["10s"] ?? 0, heat: temperatures.length ? [Math.max(...temperatures)] : [] });
  history.splice(0, history.length - POINTS);
  plot("rate", history.map((point) => point.rate), rate);
  plot("heat", history.flatMap((point) => point.heat), (celsius) => unit(celsius, " °C"));

  if (status.pools.length > 1 && !$("pools").hasChildNodes()) {
    $("pools").append(...status.pools.map((pool, index) =>
      Object.assign(element("button", [`Use ${pool.url}`]), { onclick: () => control(`pools/${index}/prefer`) })));
  }
}

async function control(path) {
  try {
    const headers = { Authorization: `Bearer ${$("token").value}` };
    const answer = await (await fetch(`api/${path}`, { method: "POST", headers })).json();
    $("outcome").textContent = answer.error ?? "Done.";
  } catch (error) {
    $("outcome").textContent = error.message;
  }
}

async function poll() {
  try {
    show(await (await fetch("api/status", { signal: AbortSignal.timeout(5000) })).json());
  } catch {
    notice("alert", "The miner does not answer. These figures are old.");
  }
  setTimeout(poll, 1000);
}

$("pause").onclick = () => control("pause");
$("resume").onclick = () => control("resume");
poll();
