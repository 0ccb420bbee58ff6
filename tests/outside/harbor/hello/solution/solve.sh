#!/bin/bash
echo "$GREETING $(whoami) $(nproc)" > greeting
cp greeting /logs/artifacts/
