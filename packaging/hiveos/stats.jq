# From /api/status to HiveOS's stats. Older rigs have jq 1.5.
def from_hex: reduce explode[] as $c (0; 16 * . + $c - (if $c >= 97 then 87 else 48 end));

{
  hs: [.devices[] | (.hashrate["10s"] // 0 | floor) / 1000],
  hs_units: "khs",
  temp: [.devices[] | .core_celsius // 0],
  fan: [.devices[] | .fan_percent // 0],
  uptime: (.uptime_seconds | floor),
  ver: .version,
  ar: [
    .shares.accepted,
    .shares.rejected + .shares.stale,
    .shares.invalid,
    ([.devices[].shares.invalid | tostring] | join(";"))
  ],
  algo: (.job.algorithm // .pools[0].algorithm),
  bus_numbers: [.devices[].pci | if . then split(":")[1] | from_hex else null end]
}
