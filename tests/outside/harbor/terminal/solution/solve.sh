#!/bin/bash
tmux new-session -d -s work
tmux send-keys -t work 'curl -sO store:8000/word && python3 -m http.server 8080' Enter
