"""Reading files, and the stored decisions that turn raw rows into arrays."""
