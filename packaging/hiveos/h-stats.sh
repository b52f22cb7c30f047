#!/usr/bin/env bash
# Sets khs and stats. HiveOS sources this, so it must never exit.

# A subshell, to keep the manifest's variables from the collector.
warpick_stats() (
    here=$(dirname "${BASH_SOURCE[0]}")
    # shellcheck source-path=SCRIPTDIR source=h-manifest.conf
    . "$here/h-manifest.conf"
    curl --silent --fail --globoff --noproxy '*' --max-time 3 \
        "http://$(cat "$WARPICK_ADDRESS_FILE")/api/status" | jq -ce -f "$here/stats.jq"
)

# shellcheck disable=SC2034
if stats=$(warpick_stats 2>/dev/null) && [ -n "$stats" ]; then
    khs=$(jq '.hs | add // 0' <<<"$stats")
else
    khs=0 stats=null
fi
