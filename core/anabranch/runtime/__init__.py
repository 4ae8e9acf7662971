"""Devices, memory, streams, events, scopes and flows, written once on the driver interface."""
