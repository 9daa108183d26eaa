//! Nodes in network namespaces: firewalls, relays, partitions and address families.
