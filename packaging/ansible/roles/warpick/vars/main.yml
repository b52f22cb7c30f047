---
# A shell's way to the secrets that the service has. So none is ever on a command line.
warpick_read_secrets: set -a && . /etc/warpick/warpick.env

warpick_drop_in: /etc/systemd/system/warpick.service.d/card-settings.conf
warpick_files: /etc/warpick/warpick.toml /etc/warpick/warpick.env {{ warpick_drop_in }}

# These two let the next run finish one that was cut short. The folder has the rig's earlier files, until
# it has mined with the new ones. The mark says that the miner is older than its package or its secrets.
warpick_earlier: /etc/warpick/earlier
warpick_restart_mark: /run/warpick-needs-restart

# What `warpick ctl reload` has said of this rig. With a restart due, it was not asked.
warpick_reloaded: "{{ (warpick_reload.stdout | from_json).rigs[0] if warpick_reload.stdout else {'answered': false} }}"
