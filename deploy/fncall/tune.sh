#!/bin/sh
# Runs in the image, after its packages are installed. No call keeps a cache, so the caches are filled here.
set -eu

# HumanEval-X and MultiPL-E have C++ tasks that use OpenSSL's MD5.
cat >/usr/local/bin/g++ <<'END'
#!/bin/sh
exec /usr/bin/g++ "$@" -Wl,--as-needed -lssl -lcrypto
END
chmod +x /usr/local/bin/g++

# The compiler takes this only if its flags are those of the language `cpp`.
for header in /usr/include/*/c++/*/bits/stdc++.h; do
  /usr/bin/g++ -std=gnu++20 -O2 -pthread -x c++-header "$header" -o "$header.gch"
done

# Go drops what its cache has not used for five days, and rewrites the time of what it uses.
export HOME=/root
unset GOCACHE XDG_CACHE_HOME
go telemetry off
go build std
find /root/.cache/go-build -type f -exec touch -d 2100-01-01 {} +
