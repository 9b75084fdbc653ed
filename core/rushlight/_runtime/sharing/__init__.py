"""Memory that several processes can reach. It has no name, so the system frees it however they end."""
