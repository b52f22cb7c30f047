---
# The .deb to install or upgrade to, on this machine. With none, the rigs keep what they have.
warpick_package: ""

# The config file for every rig, on this machine. It must have an api_bind.
warpick_config: ""

# Variables for the service, which the file can name as ${NAME}. Only root can read them on a rig.
# One must be WARPICK_API_TOKEN.
warpick_secrets: {}

# Whether the service runs as root, as it must to set power limits, clocks and fans. With
# neither true nor false, each rig stays as it is.
warpick_sets_cards:

# Where the API is, as seen from the rig itself.
warpick_api: 127.0.0.1:4067

# How long a rig may take to mine for the new file's pool. A large rig's DAGs take a minute or two.
warpick_wait_seconds: 300
