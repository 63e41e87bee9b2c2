//! The equi-join.

// The harness.
mod cells;
mod check;
mod decimal;
mod generate;
mod oracle;
mod routes;

// The tests.
mod aggregates;
mod cases;
mod control;
mod errors;
mod explain;
mod keys;
mod memory;
mod parts;
mod properties;
mod sanitizer;
mod sizes;
mod workers;
