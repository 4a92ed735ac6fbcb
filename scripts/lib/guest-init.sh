#!/busybox/sh
# shellcheck shell=dash
# The first process of scripts/guest's machine. Its serial ports are, in order: the console, the
# command's standard output, its standard error, and an archive of its status and its files.

export HOME=/root PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin:/busybox
/busybox/busybox --install -s /busybox 2>/dev/null
[ -e /bin/sh ] || ln -s /busybox/sh /bin/sh
mount -t devtmpfs dev /dev
exec </dev/null >/dev/console 2>&1
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t securityfs security /sys/kernel/security
mount -t cgroup2 cgroup /sys/fs/cgroup
ip link set lo up
for port in 1 2 3; do
    stty -F "/dev/ttyS$port" raw -echo clocal 115200
done

cd /result/files || poweroff -f
sh /command >/dev/ttyS1 2>/dev/ttyS2
echo $? >/result/status
tar -c -C /result . | gzip -1 >/dev/ttyS3
# Setting a port's mode waits until its output has left.
for port in 1 2 3; do
    stty -F "/dev/ttyS$port" raw
done
poweroff -f
