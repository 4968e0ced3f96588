"""Private. The mesh, sharding rules, hosts, the process pool and Apache Beam spread work out."""
