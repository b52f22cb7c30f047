---
- name: Place the secrets
  ansible.builtin.template:
    src: warpick.env.j2
    dest: /etc/warpick/warpick.env
    owner: root
    mode: "0600"
  diff: false
  no_log: true
  register: warpick_placed_secrets

- name: Place the config file
  ansible.builtin.copy:
    src: "{{ warpick_config }}"
    dest: /etc/warpick/warpick.toml
    owner: root
    # The service has no fixed user.
    mode: "0644"
  register: warpick_placed_config

- name: Check the config file
  ansible.builtin.shell:
    cmd: "{{ warpick_read_secrets }} && warpick --config /etc/warpick/warpick.toml --dry-run"
  register: warpick_checked
  changed_when: false

- name: Check that the config file turns the API on
  ansible.builtin.assert:
    that: warpick_checked.stdout is search('^api_bind = ', multiline=true)
    fail_msg: The role asks each rig through its API, so put api_bind = 4067 at the top of the file.
    quiet: true
  when: not ansible_check_mode

- name: Add the drop-in that runs the service as root
  ansible.builtin.copy:
    src: card-settings.conf
    dest: "{{ warpick_drop_in | dirname }}/"
    owner: root
    mode: "0644"
    directory_mode: "0755"
  when: warpick_sets_cards is not none and warpick_sets_cards | bool
  register: warpick_added_drop_in

- name: Remove the drop-in that runs the service as root
  ansible.builtin.file:
    path: "{{ warpick_drop_in }}"
    state: absent
  when: warpick_sets_cards is not none and not warpick_sets_cards | bool
  register: warpick_removed_drop_in
