---
# Copy this to inventory.yml. roles/warpick/defaults/main.yml explains each variable.
rigs:
  hosts:
    rig1.example:
    rig2.example:
    rig3.example:
  vars:
    warpick_package: warpick_0.2.0_amd64.deb
    warpick_config: farm.toml
    warpick_sets_cards: true
    warpick_secrets:
      WARPICK_API_TOKEN: "{{ lookup('ansible.builtin.env', 'WARPICK_API_TOKEN') }}"
