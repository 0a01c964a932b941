apiVersion: v2
name: saltweir
description: A proxy between Salt minions and several Salt masters
type: application
version: 0.2.0
