#!/bin/bash
for host in a.test b.test; do
  if curl -sfo /dev/null "$host"; then echo -n "$host "; fi
done
