apiVersion: v2
name: hooked
description: An operator with a hook for each event, and a password that it looks up. Version 3.0.0 fails its post-upgrade hook.
version: 1.0.0
