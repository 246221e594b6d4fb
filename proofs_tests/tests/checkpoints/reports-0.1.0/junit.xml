<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="nnspec: nnimpl 0.1.0 on cpu" tests="1" failures="0" errors="0" skipped="0">
    <properties>
      <property name="profile" value="reference" />
      <property name="seed" value="0" />
    </properties>
    <testcase classname="nnspec.cast" name="cast.rounds-once" />
  </testsuite>
</testsuites>
