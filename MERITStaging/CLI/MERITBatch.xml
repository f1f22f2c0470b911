<?xml version="1.0" encoding="UTF-8"?>
<executable>
  <category>Quantification</category>
  <title>MERIT Batch</title>
  <description>Stages liver fibrosis from one patient's MRI, or in a whole cohort. Without a model it segments and measures the liver and spleen. Research use only. Run MERIT Staging once first, to install the Python packages.</description>
  <version>0.3.0</version>
  <license>Apache-2.0</license>
  <contributor>SlicerMERIT contributors</contributor>
  <parameters>
    <label>Model</label>
    <description>For one case and for a cohort alike.</description>
    <file fileExtensions=".merit">
      <name>model</name>
      <longflag>model</longflag>
      <label>Model</label>
      <channel>input</channel>
      <description>A .merit file, or the word demo for the simulated demo model. Leave it empty to measure only.</description>
    </file>
    <file fileExtensions=".merit">
      <name>segmenter</name>
      <longflag>segmenter</longflag>
      <label>Segmenter</label>
      <channel>input</channel>
      <description>A segmenter of your own, in place of the bundled one.</description>
    </file>
    <string>
      <name>prevalence</name>
      <longflag>prevalence</longflag>
      <label>Prevalence</label>
      <description>The share to expect of each of the model's classes, as in 40,30,15,15. Leave it empty for the model's own.</description>
    </string>
    <file>
      <name>out</name>
      <longflag>out</longflag>
      <label>Results folder</label>
      <channel>output</channel>
      <description>The path of a folder for the report and result.json. A cohort needs one. Leave it empty to write no files.</description>
    </file>
    <table>
      <name>table</name>
      <longflag>table</longflag>
      <label>Results table</label>
      <channel>output</channel>
      <description>One row for each case, with the columns of results.csv.</description>
    </table>
  </parameters>
  <parameters>
    <label>One case</label>
    <description>Slicer hands volumes over without their transforms: harden these first.</description>
    <image>
      <name>volume</name>
      <longflag>volume</longflag>
      <label>Scan</label>
      <channel>input</channel>
      <description>The MRI.</description>
    </image>
    <string>
      <name>sequence</name>
      <longflag>sequence</longflag>
      <label>Sequence</label>
      <description>What the scan is: hbp for the hepatobiliary phase, or t1, arterial, portal, delayed, t2, dwi. Slicer hands it over without its DICOM tags, so no stage is given until you say.</description>
    </string>
    <image type="label">
      <name>mask</name>
      <longflag>mask</longflag>
      <label>Mask</label>
      <channel>input</channel>
      <description>Your own mask: 1 liver, and optionally 2 spleen. Without one, the liver is found.</description>
    </image>
    <integer>
      <name>slice</name>
      <longflag>slice</longflag>
      <label>Slice</label>
      <description>The central slice to read, from 0; -1 for the one with the most liver.</description>
      <default>-1</default>
    </integer>
    <image type="label" reference="volume">
      <name>labels</name>
      <longflag>labels</longflag>
      <label>Segmentation</label>
      <channel>output</channel>
      <description>1 liver, 2 spleen.</description>
    </image>
    <image reference="volume">
      <name>evidence</name>
      <longflag>evidence</longflag>
      <label>Evidence</label>
      <channel>output</channel>
      <description>Evidence for fibrosis, in percent; 0 where nothing was read.</description>
    </image>
  </parameters>
  <parameters advanced="true">
    <label>Further sequences and values</label>
    <description>Of the same patient. Clear them before you go on to another.</description>
    <string>
      <name>values</name>
      <longflag>values</longflag>
      <label>Values</label>
      <description>As in age=61, platelets=140.</description>
    </string>
    <image>
      <name>t1</name>
      <longflag>t1</longflag>
      <label>T1 before contrast</label>
      <channel>input</channel>
      <description>The sequence t1.</description>
    </image>
    <image>
      <name>arterial</name>
      <longflag>arterial</longflag>
      <label>Arterial phase</label>
      <channel>input</channel>
      <description>The sequence arterial.</description>
    </image>
    <image>
      <name>portal</name>
      <longflag>portal</longflag>
      <label>Portal phase</label>
      <channel>input</channel>
      <description>The sequence portal.</description>
    </image>
    <image>
      <name>delayed</name>
      <longflag>delayed</longflag>
      <label>Delayed phase</label>
      <channel>input</channel>
      <description>The sequence delayed.</description>
    </image>
    <image>
      <name>t2</name>
      <longflag>t2</longflag>
      <label>T2</label>
      <channel>input</channel>
      <description>The sequence t2.</description>
    </image>
    <image>
      <name>dwi</name>
      <longflag>dwi</longflag>
      <label>Diffusion</label>
      <channel>input</channel>
      <description>The sequence dwi.</description>
    </image>
  </parameters>
  <parameters>
    <label>A cohort</label>
    <description>In place of one case.</description>
    <file fileExtensions=".csv,.tsv,.xlsx">
      <name>cohort</name>
      <longflag>cohort</longflag>
      <label>Cohort</label>
      <channel>input</channel>
      <description>A table with the columns case and image, or the path of a folder of scans.</description>
    </file>
    <string>
      <name>columns</name>
      <longflag>columns</longflag>
      <label>Columns</label>
      <description>Which headers play a part, where they have other names, as in patient=MRN, stage=Biopsy.</description>
    </string>
    <boolean>
      <name>dicom</name>
      <longflag>dicom</longflag>
      <label>Write DICOM</label>
      <description>For DICOM scans, also write DICOM SEG and SR. They carry the patients' identifiers.</description>
      <default>false</default>
    </boolean>
    <integer>
      <name>workers</name>
      <longflag>workers</longflag>
      <label>Workers</label>
      <description>Cases to work on at once; 0 for what cores and memory allow.</description>
      <default>0</default>
    </integer>
  </parameters>
  <parameters>
    <label>Answer</label>
    <description>Text, so that a number that is not given can be told from zero.</description>
    <string>
      <name>status</name>
      <label>Status</label>
      <channel>output</channel>
      <description>ok, review or refused. Check it first: a refusal also ends as Completed. Of a cohort, that of its worst case.</description>
    </string>
    <string>
      <name>summary</name>
      <label>Summary</label>
      <channel>output</channel>
      <description>The answer in words.</description>
    </string>
    <string>
      <name>stage</name>
      <label>Stage</label>
      <channel>output</channel>
      <description>In the model's own words, as in S2 or F3; or none.</description>
    </string>
    <string>
      <name>uncertainty</name>
      <label>Uncertainty</label>
      <channel>output</channel>
      <description>0 to 1, or none.</description>
    </string>
    <string>
      <name>liverVolumeMl</name>
      <label>Liver volume (mL)</label>
      <channel>output</channel>
      <description>In millilitres, or none.</description>
    </string>
  </parameters>
</executable>
