---
- name: Note that a restart is due
  ansible.builtin.file:
    path: "{{ warpick_restart_mark }}"
    state: touch
    mode: "0644"
  when: >-
    [warpick_placed_secrets, warpick_added_drop_in, warpick_removed_drop_in, warpick_cut_short]
    | select('changed') | length > 0

# Even if the file is the same, since that is also how a miner that is not running is found.
- name: Reload the miner, unless a restart is due
  ansible.builtin.shell:
    cmd: >-
      [ -e {{ warpick_restart_mark }} ] ||
      { {{ warpick_read_secrets }} && warpick ctl reload --json {{ warpick_api | quote }}; }
  register: warpick_reload
  changed_when: warpick_reloaded.changed | default([]) | length > 0
  failed_when: warpick_reload.rc > 1 or (warpick_reloaded.answered and not warpick_reloaded.ok)

- name: Restart the miner, if a reload cannot do it
  when: not warpick_reloaded.answered or warpick_reloaded.needs_restart | length > 0
  block:
    - name: Restart the service
      ansible.builtin.systemd_service:
        name: warpick
        state: restarted
        enabled: true
        daemon_reload: true
      register: warpick_restart

    - name: Note that no restart is due
      ansible.builtin.file:
        path: "{{ warpick_restart_mark }}"
        state: absent

# A rig that was told to prefer a backup would never try the new pool.
- name: Go back to the first pool of a new list
  ansible.builtin.shell:
    cmd: "{{ warpick_read_secrets }} && warpick ctl prefer first {{ warpick_api | quote }}"
  changed_when: true
  when: warpick_restart is skipped and warpick_reloaded.changed | select('search', 'pools are now') | length > 0

- name: Wait until the rig mines for the file's pool
  ansible.builtin.command:
    argv: [warpick, ctl, wait, --timeout, "{{ warpick_wait_seconds }}", "{{ warpick_api }}"]
  changed_when: false
  when: warpick_placed_config is changed or warpick_reload is changed or warpick_restart is changed

- name: Let go of the earlier files
  ansible.builtin.file:
    path: "{{ warpick_earlier }}"
    state: absent
  changed_when: false
