---
- name: Copy the package to the rig
  ansible.builtin.copy:
    src: "{{ warpick_package }}"
    dest: /var/cache/warpick.deb
    mode: "0644"

# apt would pass over another build of the same version, so this goes by the package's content.
- name: Install the package, unless it is the one that was installed last
  ansible.builtin.shell:
    cmd: |
      set -e
      last=/var/cache/warpick.deb.installed
      if [ -x /usr/bin/warpick ] && sha1sum --check --status "$last"; then exit 0; fi
      touch {{ warpick_restart_mark }}
      dpkg --install /var/cache/warpick.deb
      sha1sum /var/cache/warpick.deb >"$last"
  register: warpick_installed
  changed_when: warpick_installed.stdout | length > 0
  # The system's own upgrades hold dpkg's lock now and then.
  until: "'lock' not in warpick_installed.stderr | default('')"
  retries: 12
  delay: 10
