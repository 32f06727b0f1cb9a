echo draft >/etc/greeting
