#cloud-config
# A Debian or Ubuntu machine that joins at its first boot, and leaves for good when it is powered off.
# Fill in INVITE, which should work only once, and PACKAGE_URL.

write_files:
  - path: /run/smartgrid-invite
    permissions: "0600"
    content: INVITE
  - path: /etc/systemd/system/smartgrid-leave.service
    content: |
      [Unit]
      Description=Leave the SmartGRID community at power-off, but not at a reboot
      After=smartgrid.service network-online.target

      [Service]
      RemainAfterExit=yes
      ExecStart=true
      ExecStop=sh -c '! systemctl list-jobs | grep -q poweroff.target || smartgrid --dir /var/lib/smartgrid leave'
      # How long running tasks may take to end.
      TimeoutStopSec=10min

      [Install]
      WantedBy=multi-user.target

runcmd:
  - curl --fail --silent --show-error --location --output /run/smartgrid.deb PACKAGE_URL
  - dpkg --install /run/smartgrid.deb
  - smartgrid --dir /var/lib/smartgrid init --name "$(hostname)" --join - </run/smartgrid-invite
  - systemctl enable --now smartgrid smartgrid-leave
