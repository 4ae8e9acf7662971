"""Rules for the runtime on a device: arrays, contexts, streams, events, scopes, flows, modules and tuning."""
