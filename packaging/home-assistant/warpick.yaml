# A Home Assistant package for one rig: its health, hashrate, power and energy, and a switch.
# Write your rig's IP address for each rig1.example, and its name for each rig1.
# secrets.yaml needs the line:   warpick_authorization: Bearer YOUR_TOKEN
rest:
  - resource: http://rig1.example:4067/api/status
    scan_interval: 15
    sensor:
      - name: rig1 health
        unique_id: warpick_rig1_health
        value_template: "{{ value_json.health.level }}"
        json_attributes_path: $.health
        json_attributes: [summary]
      - name: rig1 hashrate
        unique_id: warpick_rig1_hashrate
        value_template: "{{ ((value_json.hashrate['10s'] or 0) / 1e6) | round(1) }}"
        unit_of_measurement: MH/s
        state_class: measurement
      - name: rig1 power
        unique_id: warpick_rig1_power
        value_template: "{{ value_json.watts | round(0) if value_json.watts is number else none }}"
        unit_of_measurement: W
        device_class: power
        state_class: measurement
      # Not total_increasing, which would take the small step back after a power cut for a new meter.
      - name: rig1 energy
        unique_id: warpick_rig1_energy
        value_template: "{{ value_json.energy.total_kwh | round(3) if value_json.energy else none }}"
        unit_of_measurement: kWh
        device_class: energy
        state_class: total
    binary_sensor:
      - name: rig1 paused
        unique_id: warpick_rig1_paused
        value_template: "{{ value_json.health.level == 'paused' or value_json.pause is mapping }}"

rest_command:
  # A lasting pause, so that a reboot at night does not start the mining.
  rig1_pause:
    url: http://rig1.example:4067/api/pause?lasting=true
    method: post
    headers:
      Authorization: !secret warpick_authorization
  rig1_resume:
    url: http://rig1.example:4067/api/resume
    method: post
    headers:
      Authorization: !secret warpick_authorization

template:
  - switch:
      - name: rig1 mining
        unique_id: warpick_rig1_mining
        state: "{{ is_state('binary_sensor.rig1_paused', 'off') }}"
        availability: "{{ has_value('binary_sensor.rig1_paused') }}"
        turn_on:
          - action: rest_command.rig1_resume
          # The status shows a change within a second.
          - delay: 1
          - action: homeassistant.update_entity
            target:
              entity_id: binary_sensor.rig1_paused
        turn_off:
          - action: rest_command.rig1_pause
          - delay: 1
          - action: homeassistant.update_entity
            target:
              entity_id: binary_sensor.rig1_paused
