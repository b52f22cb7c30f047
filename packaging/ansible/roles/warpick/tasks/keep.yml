---
- name: Copy the files that the rig has mined with, unless a run that was cut short has done so
  ansible.builtin.shell:
    cmd: |
      set -e
      env=/etc/warpick/warpick.env
      # A secret that was put there by hand must not be lost.
      if [ -f $env ] && ! grep --quiet '^# Ansible writes this file' $env; then
          for name in $(sed -n 's/^ *\([A-Za-z0-9_]*\)=.*/\1/p' $env); do
              case {{ (' ' ~ warpick_secrets | join(' ') ~ ' ') | quote }} in
                  *" $name "*) ;;
                  *) echo "$env has $name; add it to warpick_secrets, or remove it there" >&2; exit 1 ;;
              esac
          done
      fi

      if [ -d {{ warpick_earlier }} ]; then echo "The last run was cut short."; exit 0; fi
      install -d -m 700 {{ warpick_earlier }}.draft
      for file in {{ warpick_files }}; do
          if [ -f $file ]; then cp -p $file {{ warpick_earlier }}.draft; fi
      done
      mv {{ warpick_earlier }}.draft {{ warpick_earlier }}
  register: warpick_cut_short
  changed_when: warpick_cut_short.stdout | length > 0
