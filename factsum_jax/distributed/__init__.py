"""Private. Work is spread over devices, hosts, processes and Apache Beam here."""
