#!/bin/bash
./reach.sh > for-agent
