// Shows /api/status: the verdict, the totals, the groups, the cards, the pools and the details.

import { preferPool, setPaused } from "./controls.js";
import { byId, fill, fromTemplate, setNotice, setText, showFigures, showList } from "./dom.js";
import { address, capitalised, celsius, duration, efficiency, isKnown, known, moment, rate, scaled, stateWords, unit } from "./format.js";
import { problemsOf, troubledCards } from "./problems.js";

/** For a card that has no problem. */
const CARD_LEVELS = { mining: "ok", paused: "paused", unknown: "paused" };
/** The banner leads to so many cards, the worst first. */
const MOST_LINKS = 6;
const POOL_LEVELS = { mining: "ok", connecting: "starting", not_paying: "error", penalised: "error", down: "error" };
const LOST_SHARES = ["rejected", "stale", "invalid", "unanswered"];

export function showStatus(status) {
  document.body.classList.remove("unreachable");
  setNotice(byId("last-heard"), "");
  showVerdict(status.worker, status.health);
  showRig(status);
}

/** `status` is the last that came, if any did, and `heardAt` its time in seconds since 1970. */
export function showUnreachable(status, heardAt) {
  document.body.classList.add("unreachable");
  const summary = "The miner does not answer: it has stopped, or cannot be reached from here.";
  showVerdict(status?.worker, { level: "error", summary, problems: [] });
  if (!status) return;
  setNotice(byId("last-heard"), `It last answered at ${moment(heardAt)}. What is left below is from then.`);
  showRig(withoutLiveFigures(status));
}

/** Counts stay true when the miner is gone. Rates, readings and states do not. */
function withoutLiveFigures(status) {
  const rates = { hashrate: {}, watts: null, megahashes_per_joule: null };
  const readings = { core_celsius: null, memory_celsius: null, fan_percent: null, core_mhz: null, memory_mhz: null, throttled_by: [] };
  return {
    ...status,
    ...rates,
    isGone: true,
    health: { problems: [] },
    uptime_seconds: null,
    seconds_since_share: null,
    devices: status.devices.map((card) => ({ ...card, ...rates, ...readings, state: "unknown", reason: null })),
    groups: status.groups.map((group) => ({ ...group, ...rates })),
    pools: status.pools.map((pool) => ({ ...pool, state: "unknown", connected: false })),
  };
}

const anchorOf = (label) => `card-${label.replaceAll(" ", "-")}`;

function showVerdict(worker, health) {
  const { level, summary, problems } = health;
  byId("verdict").dataset.level = level;
  // The cause follows the first colon that does not end a group's name.
  const [headline] = summary.match(/^(Group .*?: )?.*?(?=: |$)/);
  setText(byId("headline"), headline);
  setText(byId("cause"), summary.slice(headline.length));
  showList(byId("problems"), problems.filter((problem) => problem.text !== summary), {
    key: (problem) => `${problem.kind} ${problem.cards} ${problem.group}`,
    create: () => document.createElement("li"),
    update(node, problem) {
      node.dataset.level = problem.level;
      setText(node, problem.text);
    },
  });
  showList(byId("troubled"), troubledCards(health).slice(0, MOST_LINKS), {
    key: (label) => label,
    create: () => document.createElement("a"),
    update(link, label) {
      link.href = `#${anchorOf(label)}`;
      setText(link, `Go to ${label}`);
    },
  });

  // A row of tabs then shows a whole fleet.
  const title = `${worker || "warpick"}: ${headline}`;
  if (document.title !== title) document.title = title;
  const color = getComputedStyle(byId("verdict")).getPropertyValue("--level");
  const dot = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle cx="1" cy="1" r=".8" fill="${color}"/></svg>`;
  const icon = document.querySelector("link[rel=icon]");
  const href = `data:image/svg+xml,${encodeURIComponent(dot)}`;
  if (icon.href !== href) icon.href = href;
}

function showRig(status) {
  document.querySelector("main").hidden = false;
  document.body.classList.toggle("read-only", !status.allows_control);
  byId("read-only").hidden = status.allows_control;

  showTotals(status);
  byId("groups-panel").hidden = !hasGroups(status);
  showList(byId("groups"), hasGroups(status) ? status.groups : [], {
    key: (group) => group.name,
    create: () => fromTemplate("group-template"),
    update: (node, group) => showGroup(node, group, status),
  });
  showList(byId("devices"), status.devices, {
    key: (card) => card.label,
    create: () => fromTemplate("card-template"),
    update: (node, card, place) => showCard(node, card, place, status),
  });
  showList(byId("pools"), status.pools, {
    key: (pool) => pool.url,
    create: () => fromTemplate("pool-template"),
    update: (node, pool, place) => showPool(node, pool, place, status),
  });
  setNotice(byId("message"), status.message ? `The pool says: ${status.message}` : "");
  showDetails(status);

  for (const button of document.querySelectorAll(".control")) button.disabled = Boolean(status.isGone);
}

function showTotals(status) {
  const { hashrate, shares } = status;
  const mined = status.pools.filter((pool) => pool.connected).map((pool) => `${pool.algorithm} at ${address(pool)}`);
  const lost = LOST_SHARES.filter((kind) => shares[kind] > 0).map((kind) => unit(shares[kind], kind));
  const lastShare = isKnown(status.seconds_since_share) ? `last accepted ${duration(status.seconds_since_share)} ago\n` : "";
  const measured = status.devices.filter((card) => isKnown(card.core_celsius));
  const [hottest] = measured.sort((a, b) => b.core_celsius - a.core_celsius);
  const texts = {
    worker: status.worker || "warpick",
    pool: mined.join(", "),
    version: `warpick ${status.version}`,
    rate: rate(hashrate["10s"]),
    "longer-rates": `1 min: ${rate(hashrate["1m"])}\n15 min: ${rate(hashrate["15m"])}`,
    accepted: shares.accepted,
    lost: lastShare + (lost.join(", ") || "none lost"),
    watts: unit(status.watts, "W"),
    efficiency: powerNotes(status).join("\n"),
    hottest: celsius(hottest?.core_celsius),
    "hottest-card": hottest?.label ?? "",
  };
  for (const [id, text] of Object.entries(texts)) setText(byId(id), text);
}

function powerNotes({ megahashes_per_joule, energy }) {
  const notes = [];
  if (isKnown(megahashes_per_joule)) notes.push(efficiency(megahashes_per_joule));
  if (energy) notes.push(`today: ${unit(energy.today_kwh, "kWh", 2)}`);
  return notes;
}

function energyFigures(energy) {
  if (!energy) return {};
  const used = { "Energy today": unit(energy.today_kwh, "kWh", 2), "Energy in all": unit(energy.total_kwh, "kWh", 1) };
  if (!isKnown(energy.total_cost)) return used;
  return { ...used, "Cost today": energy.today_cost.toFixed(2), "Cost in all": energy.total_cost.toFixed(2) };
}

/** Every rig has one group, which is not worth a word. */
function hasGroups(status) {
  return status.groups.length > 1;
}

function showGroup(node, group, status) {
  const pool = status.pools.find((each) => each.group === group.name && each.connected);
  const cards = status.devices.filter((card) => card.group === group.name);
  const state = status.isGone ? "unknown" : (pool?.state ?? "not_connected");
  node.dataset.level = state === "not_connected" ? "error" : (POOL_LEVELS[state] ?? "paused");
  fill(node, {
    group: group.name,
    state: stateWords(state),
    work: pool ? `${pool.algorithm} at ${address(pool)}` : "",
    cards: cards.map((card) => card.label).join(", ") || "no card",
  });
  showFigures(node.querySelector("dl"), {
    Hashrate: rate(group.hashrate["10s"]),
    Accepted: `${group.shares.accepted} of ${group.shares.found - group.shares.pending}`,
    ...jobFigures(group.job),
  });
}

function jobFigures(job) {
  return {
    Height: known(job?.height, String),
    Epoch: known(job?.epoch, String),
    DAG: known(job?.dag_bytes, (bytes) => unit(bytes / 2 ** 30, "GiB", 2)),
    Difficulty: scaled(job?.difficulty),
  };
}

function showCard(node, card, place, status) {
  const group = hasGroups(status) && card.group ? [`group ${card.group}`] : [];
  const problems = problemsOf(card, status);
  node.id = anchorOf(card.label);
  node.dataset.level = problems[0]?.level ?? CARD_LEVELS[card.state] ?? "starting";
  fill(node, {
    label: card.label,
    name: card.name === card.label ? "" : card.name,
    state: stateWords(card.state),
    cause: problems.map((problem) => capitalised(problem.reason)).join("\n"),
    settings: settingsText(card.settings),
    notes: [...group, ...cardNotes(card)].join(" · "),
  });
  showFigures(node.querySelector("dl"), {
    Hashrate: rate(card.hashrate["10s"]),
    ...temperatureFigure(card),
    Fan: unit(card.fan_percent, "%"),
    Power: unit(card.watts, "W"),
    Efficiency: efficiency(card.megahashes_per_joule),
    Accepted: `${card.shares.accepted} of ${card.shares.found - card.shares.pending}`,
  });

  const button = node.querySelector("button");
  const verb = card.paused_by_user ? "Resume" : "Pause";
  setText(button, verb);
  button.setAttribute("aria-label", `${verb} ${card.label}`);
  button.onclick = () => setPaused(!card.paused_by_user, card, place);
}

/** Most cards do not tell their memory's temperature. */
function temperatureFigure(card) {
  if (!isKnown(card.memory_celsius)) return { Core: celsius(card.core_celsius) };
  return { "Core, memory": `${known(card.core_celsius, String)}, ${celsius(card.memory_celsius)}` };
}

/** What warpick has set on a card. */
function settingsText(settings) {
  const offset = (mhz) => (mhz > 0 ? "+" : "") + unit(mhz, "MHz");
  const wordings = {
    power_limit_watts: (watts) => `power limit ${unit(watts, "W")}`,
    core_lock_mhz: (mhz) => `core lock ${unit(mhz, "MHz")}`,
    memory_lock_mhz: (mhz) => `memory lock ${unit(mhz, "MHz")}`,
    core_offset_mhz: (mhz) => `core offset ${offset(mhz)}`,
    memory_offset_mhz: (mhz) => `memory offset ${offset(mhz)} (Afterburner's ${offset(mhz / 2)})`,
    fan_percent: (percent) => `fan ${unit(percent, "%")}`,
    fan_target_core_celsius: (target) => `core held at ${celsius(target)}`,
    fan_target_memory_celsius: (target) => `memory held at ${celsius(target)}`,
  };
  const inForce = Object.keys(wordings).filter((name) => isKnown(settings[name]));
  const parts = inForce.map((name) => wordings[name](settings[name]));
  return parts.length > 0 ? `Set: ${parts.join(", ")}` : "";
}

/** A card's clocks, what holds it back, and what has gone wrong with it. */
function cardNotes(card) {
  const notes = [];
  if (isKnown(card.core_mhz)) notes.push(`core at ${unit(card.core_mhz, "MHz")}`);
  if (isKnown(card.memory_mhz)) notes.push(`memory at ${unit(card.memory_mhz, "MHz")}`);
  if (card.throttled_by.length > 0) notes.push(`held back by ${card.throttled_by.join(", ")}`);
  if (card.energy) notes.push(`${unit(card.energy.today_kwh, "kWh", 2)} today, ${unit(card.energy.total_kwh, "kWh", 1)} in all`);
  if (card.settings.steps_down > 0) notes.push(`offsets lowered by ${25 * card.settings.steps_down}% after errors`);
  if (card.wrong > 0) notes.push(`wrong results: ${card.wrong}`);
  if (card.faults > 0) notes.push(`faults: ${card.faults}`);
  if (card.outgrown_in_seconds > 0) notes.push(`the DAG fits for ${duration(card.outgrown_in_seconds)}`);
  return notes;
}

function showPool(node, pool, place, status) {
  const level = POOL_LEVELS[pool.state] ?? "paused";
  node.dataset.level = level;
  const about = [pool.first_choice ? "first choice" : "backup", pool.algorithm];
  if (hasGroups(status)) about.unshift(`group ${pool.group}`);
  const hasProblemNow = level === "error";
  if (pool.last_problem && !hasProblemNow) about.push(`last problem: ${pool.last_problem}`);
  fill(node, {
    address: address(pool),
    state: stateWords(pool.state),
    about: about.join(" · "),
    cause: hasProblemNow ? (pool.last_problem ?? "") : "",
  });

  // The button stays in place when it has done its work, so that the keyboard keeps its focus.
  const button = node.querySelector("button");
  const isSettled = pool.first_choice && pool.connected;
  const label = isSettled ? "In use" : "Prefer";
  button.hidden = status.pools.filter((each) => each.group === pool.group).length === 1;
  setText(button, label);
  button.setAttribute("aria-label", `${label} ${address(pool)}`);
  button.setAttribute("aria-disabled", isSettled);
  button.onclick = isSettled ? null : () => preferPool(pool, place);
}

function showDetails(status) {
  const { implied, job } = status;
  showFigures(byId("facts"), {
    "Running for": known(status.uptime_seconds, duration),
    Restarts: status.restarts,
    ...energyFigures(status.energy),
    "Rate by shares": rate(implied?.hashrate),
    "Its 95% interval": known(implied, () => `${rate(implied.low)} to ${rate(implied.high)}`),
    "Pool's answer time": known(status.share_latency, (delays) => unit(1000 * delays.median_seconds, "ms")),
    "Last rejection": status.last_rejection ?? "–",
    ...(hasGroups(status) ? {} : jobFigures(job)),
    "Best share": scaled(status.best_share),
    Blocks: status.blocks,
  });
}
