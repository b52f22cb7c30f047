---
- name: Check the variables
  ansible.builtin.assert:
    that:
      - warpick_config | length > 0
      - warpick_secrets.WARPICK_API_TOKEN | default('', true) | string | length > 0
    fail_msg: Set warpick_config to the config file, and give warpick_secrets a WARPICK_API_TOKEN.
    quiet: true

- name: Install or upgrade the package
  ansible.builtin.import_tasks: install.yml
  when: warpick_package | length > 0

- name: Keep the earlier files
  ansible.builtin.import_tasks: keep.yml

- name: Change the rig's files, or leave them as they were
  block:
    - name: Place the files
      ansible.builtin.import_tasks: place.yml

    - name: Put them into force
      ansible.builtin.import_tasks: apply.yml
      when: not ansible_check_mode

  rescue:
    - name: Take them back
      ansible.builtin.import_tasks: roll_back.yml
