#!/bin/bash
echo "start: $(< at-start)| agent: $(< for-agent)| verifier: $(./reach.sh)"
echo 1 > /logs/verifier/reward.txt
