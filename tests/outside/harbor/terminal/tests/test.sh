#!/bin/bash
word=$(curl -s --retry 8 --retry-connrefused localhost:8080/word)
if [[ $word == sesame ]] && tmux has-session; then echo 1; else echo 0; fi > /logs/verifier/reward.txt
