---
galaxy_info:
  author: The warpick authors
  description: Installs warpick, gives it its config file, and takes back one that a rig cannot mine with
  license: MIT OR Apache-2.0
  min_ansible_version: "2.15"
  standalone: true
  platforms:
    - name: Debian
    - name: Ubuntu
