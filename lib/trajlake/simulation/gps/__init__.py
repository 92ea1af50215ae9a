"""GPS trips with known truth."""
