---
# No step but the last may fail. That would end the run while other rigs are still on their way back.
- name: Put the earlier files back
  ansible.builtin.shell:
    cmd: |
      for file in {{ warpick_files }}; do
          earlier={{ warpick_earlier }}/$(basename $file)
          if [ -f $earlier ]; then cp -p $earlier $file; else rm -f $file; fi || exit 1
      done
      rm -r {{ warpick_earlier }}

      # A rig that had no file is left off, as it was.
      if [ ! -f /etc/warpick/warpick.toml ]; then
          systemctl disable --now warpick
      elif {{ (warpick_restart is defined and warpick_restart is not skipped or warpick_cut_short is changed) | lower }}; then
          systemctl daemon-reload && systemctl restart warpick
      else
          systemctl try-reload-or-restart warpick
      fi
  register: warpick_way_back
  changed_when: true
  failed_when: false

- name: Stop the run
  ansible.builtin.fail:
    msg: >-
      {{ 'The rig has its earlier files back.' if warpick_way_back.rc == 0 else
         'The rig could not be put back: ' ~ warpick_way_back.stderr }}
      This has failed: {{ ansible_failed_task.name }}.
      {{ warpick_reloaded.text if warpick_reload is defined and warpick_reload is failed and warpick_reload.stdout else
         ansible_failed_result.stdout | default('', true) or
         ansible_failed_result.stderr | default('', true) or
         ansible_failed_result.msg | default('') }}
