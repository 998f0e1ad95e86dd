#!/bin/sh
# Hadoop's ResourceManager and NodeManager from their Maven artifacts, and the class that starts them.
set -eu
cd "$(dirname "$0")/../.."
sh tests/rigs/system_packages.sh mvn:maven javac:default-jdk-headless
[ -d .rigs/yarn ] || echo "Installing Hadoop into .rigs ..."
for version in 3.4.2 3.5.0; do
  home=$PWD/.rigs/yarn/$version
  [ -f "$home/classes/Rig.class" ] || mvn --batch-mode --quiet --file tests/rigs/yarn_cluster/pom.xml \
    org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies \
    -Dhadoop.version=$version -DincludeScope=runtime -DoutputDirectory="$home/lib"
  javac -proc:none -cp "$home/lib/*" -d "$home/classes" tests/rigs/yarn_cluster/Rig.java
done
