"""Looking for proofs. Nothing here is trusted for `proved`: the kernel checks each proof that it proposes."""
