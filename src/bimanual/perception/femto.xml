<?xml version="1.0" encoding="UTF-8"?>
<!-- By default Orbbec's SDK broadcasts for network cameras, and writes Log/ into the working directory. -->
<Config>
  <ConfigStandardVersion>1.1</ConfigStandardVersion>
  <Log>
    <FileLogLevel>5</FileLogLevel>
    <ConsoleLogLevel>3</ConsoleLogLevel>
  </Log>
  <Device>
    <EnumerateNetDevice>false</EnumerateNetDevice>
    <ClockSource>Realtime</ClockSource>
    <LinuxUVCBackend>LibUVC</LinuxUVCBackend>
  </Device>
</Config>
