<?xml version="1.0" encoding="UTF-8"?>
<orders xmlns="urn:example:orders">
  <order>
    <id>3001</id>
    <placed>2026-12-03</placed>
    <customer>Cafe Nord</customer>
    <postcode>75011</postcode>
    <item>Patio heater</item>
    <quantity>3</quantity>
    <price>219.00</price>
  </order>
  <order>
    <id>3002</id>
    <placed>2026-12-04</placed>
    <customer>Lakeside Rowing Club</customer>
    <postcode>53703</postcode>
    <item>Mooring line</item>
    <quantity>6</quantity>
    <price>17.80</price>
  </order>
</orders>
