---
# Brings every rig to one package and one config file: ansible-playbook -i inventory.yml farm.yml
- name: Find the rigs that are on
  hosts: rigs
  gather_facts: false
  tasks:
    - name: Reach the rig
      ansible.builtin.raw: "true"
      changed_when: false
      check_mode: false

    - name: Count it in
      ansible.builtin.group_by:
        key: rigs_that_are_on
      changed_when: false

- name: Run warpick on them
  hosts: rigs_that_are_on
  become: true
  gather_facts: false
  # One rig goes first, so that a mistake costs no more than its time. `-e warpick_batches=10` changes that.
  serial: "{{ warpick_batches | default([1, 5]) }}"
  # The first rig that fails ends the run.
  max_fail_percentage: 0
  pre_tasks:
    # Ansible itself would go on past such a rig, though the new clocks may be what has hung it.
    - name: Check that no rig has stopped answering
      ansible.builtin.assert:
        that: ansible_play_hosts | length == ansible_play_hosts_all | length
        fail_msg: "Lost in this run: {{ ansible_play_hosts_all | difference(ansible_play_hosts) | join(', ') }}"
        quiet: true
  roles:
    - warpick
